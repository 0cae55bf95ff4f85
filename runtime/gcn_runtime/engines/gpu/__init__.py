"""Running a file on a GPU by the routes that it carries for one."""
