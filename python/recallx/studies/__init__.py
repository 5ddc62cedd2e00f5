"""Studies of many samples: new samples, and comparisons between conditions."""
