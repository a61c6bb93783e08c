(** Loading this into a toplevel makes it print arrays with [Nx_array.pp].
    [#require "nx_array"] does that by itself. *)
