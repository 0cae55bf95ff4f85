"""From a data set to a verified file and its test score, for `gcn-export train`."""
