"""How each kind of model scores cells. Nothing here needs torch or LightGBM."""
