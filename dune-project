(lang dune 3.22)

(name nx_array)

(version 0.1.0)
