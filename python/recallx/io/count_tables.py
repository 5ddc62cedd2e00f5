def read_count_table(path, cells_in):
    raise NotImplementedError
