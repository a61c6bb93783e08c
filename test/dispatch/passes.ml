(* What the suites of background copies and of streams share. *)

module Nx = Nx_array

let counting shape = Sample.iota Int32 shape
let numbers a = Array.map Int32.to_int (Nx.to_array (Nx.copy a))
let rows a = (Nx.shape a).(0)
let increment a = ignore (Nx.Ops.add ~out:a a (Nx.full Int32 [||] 1l))

let same_elements a b =
  Check.that "the same elements" (Sample.codes a = Sample.codes b)

(* Calls [f] on [a], or as often on a copy in an opened file. *)
let anywhere random a f =
  if Random.State.bool random then f a
  else System.with_opened a (fun _ a -> f a)
