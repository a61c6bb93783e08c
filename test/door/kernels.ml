(* The C kernels that more than one suite calls. *)

type floats = (float, Bigarray.float32_elt) Nx_array.t
type operand = { array : Nx_array.any; dtype : int; written : bool }

external add : floats -> floats -> floats -> Nx_array.answer = "test_add"

(* These call the function inside the door. Before they leave, they fill the
   first element of each written operand with bytes of 0xFF. *)
external read : operand array -> (unit -> unit) -> Nx_array.answer = "test_read"

external read_each : operand array -> (unit -> unit) -> Nx_array.answer
  = "test_read_each"

let reading (a : _ Nx_array.t) =
  { array = Any a; dtype = Nx_array.Dtype.code a.dtype; written = false }

let writing a = { (reading a) with written = true }
let buffer { array = Any a; _ } = a.buffer

let answer =
  Check.equal (fun (answer : Nx_array.answer) ->
      match Nx_array.check "answer" answer [] with
      | () -> "Done"
      | exception Nx_array.Refused { message; _ } -> message)

let unclaimed (a : _ Nx_array.t) = Check.int ~expected:0 (Probe.claims a.buffer)
