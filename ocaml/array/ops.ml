type ('v, 's) t = ('v, 's) Strided.t

external fill : ('v, 's) t -> 'v -> unit = "nx_ml_fill"

external cast_into :
  ('w, 'r) t option -> ('w, 'r) Dtype.t -> ('v, 's) t -> ('w, 'r) t option
  = "nx_ml_cast"

(* A stub returns the array that it made, and nothing if it was given one. *)
let result out made = match made with Some a -> a | None -> Option.get out
let cast ?out dtype a = result out (cast_into out dtype a)
