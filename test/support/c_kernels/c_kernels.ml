(* C kernels that go through the door, and how to give them operands. *)

type floats = (float, Bigarray.float32_elt) Nx_array.t
type operand = { array : Nx_array.any; dtype : int; written : bool }

external add : floats -> floats -> floats -> Nx_array.answer = "test_add"

(* These call the function inside the door. Before they leave, they fill the
   first element of each written operand with bytes of 0xFF. *)
external read : operand array -> (unit -> unit) -> Nx_array.answer = "test_read"

external read_each : operand array -> (unit -> unit) -> Nx_array.answer
  = "test_read_each"

(* The last operand's descriptor; and an array's facts, without the door. *)
external describe : operand array -> int array = "test_describe"
external peek : _ Nx_array.t -> int array = "test_peek"

type row = (int, Bigarray.int8_unsigned_elt) Nx_array.t

(* Sums a row that only the door keeps alive while the second function runs. *)
external sum_unrooted : (unit -> row) -> (unit -> unit) -> int
  = "test_sum_unrooted"

external can_allocate : int -> bool = "test_can_allocate"
external done_twice : _ Nx_array.t -> unit = "test_done_twice"

let reading (a : _ Nx_array.t) =
  { array = Any a; dtype = Nx_array.Dtype.code a.dtype; written = false }

let writing a = { (reading a) with written = true }
let buffer { array = Any a; _ } = a.buffer

let answer =
  Check.equal (fun (answer : Nx_array.answer) ->
      match Nx_array.check "answer" answer [] with
      | () -> "Done"
      | exception Nx_array.Refused { message; _ } -> message)
