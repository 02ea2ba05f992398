"""Reading users' arguments, tables, matrices and co-data: what nets and studies share."""
