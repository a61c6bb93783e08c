(* What the suites of this folder share. *)

module Nx = Nx_array

let counting shape = Sample.iota Int32 shape
let numbers a = Array.map Int32.to_int (Nx.to_array (Nx.copy a))
let rows a = (Nx.shape a).(0)
let is_dead a = Nx.Buffer.dead (Nx.buffer a) <> None
let unclaimed a = Check.int ~expected:0 (Probe.claims (Nx.buffer a))
let increment a = ignore (Nx.Ops.add ~out:a a (Nx.full Int32 [||] 1l))

let same_elements a b =
  Check.that "the same elements" (Sample.codes a = Sample.codes b)

(* Calls [f] on the path of a file that holds [a]'s buffer, and on [a] there. *)
let with_opened a f =
  System.with_file (Nx.Buffer.to_string (Nx.buffer a)) @@ fun path ->
  let buffer = Nx.Buffer.open_file ~access:Read_write path in
  f path (Nx.v (Nx.dtype a) (Nx.layout a) buffer)

(* Calls [f] on [a], or as often on a copy in an opened file. *)
let anywhere random a f =
  if Random.State.bool random then f a else with_opened a (fun _ a -> f a)

let random_dtype random =
  List.nth Nx.Dtype.all (Random.State.int random (List.length Nx.Dtype.all))

(* Polls, for what another thread does just after it has woken this one. *)
let eventually claim holds =
  let rec poll tries =
    if tries > 0 && not (holds ()) then (
      Unix.sleepf 0.005;
      poll (tries - 1))
  in
  poll 4000;
  Check.that claim (holds ())

let live_bytes () =
  System.collect ();
  Probe.live_bytes ()
