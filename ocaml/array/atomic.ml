type handle

(* The OCaml type of the elements. Nested, because a flat type compiles to a
   jump table, which costs as much as the atomic instruction. *)
type _ wide = Int32 : int32 wide | Int64 : int64 wide
type _ other = Float : float other | Bool : bool other

type _ carrier =
  | Int : int carrier
  | Wide : 'v wide -> 'v carrier
  | Other : 'v other -> 'v carrier

type ('v, 's) t = {
  handle : handle;
  dtype : ('v, 's) Dtype.t;
  carrier : 'v carrier;
  (* An [int] is in range if, less [least], it has no bit of [excess]. *)
  least : int;
  excess : int;
  length : int;
  (* The last position, or -1 once the scope has ended. *)
  mutable last : int;
}

(* A test holds this to Rust's [atomic::Op]. *)
type op =
  | Get
  | Exchange
  | Compare_and_swap
  | Add
  | Sub
  | Min
  | Max
  | And
  | Or
  | Xor

external handle : Scope.t -> _ Strided.t -> handle = "nx_ml_atomic_handle"

external apply :
  handle ->
  (op[@untagged]) ->
  (int[@untagged]) ->
  (int64[@unboxed]) ->
  (int64[@unboxed]) ->
  (int64[@unboxed]) = "nx_ml_atomic_bytecode" "nx_ml_atomic"
[@@noalloc]

(* The same, as shortcuts for [Add]. *)

external add_int :
  handle ->
  (op[@untagged]) ->
  (int[@untagged]) ->
  (int64[@unboxed]) ->
  (int64[@unboxed]) ->
  (int64[@unboxed]) = "nx_ml_atomic_bytecode" "nx_ml_atomic_add_int"
[@@noalloc]

external add_int32 :
  handle ->
  (op[@untagged]) ->
  (int[@untagged]) ->
  (int64[@unboxed]) ->
  (int64[@unboxed]) ->
  (int64[@unboxed]) = "nx_ml_atomic_bytecode" "nx_ml_atomic_add_int32"
[@@noalloc]

external add_int64 :
  handle ->
  (op[@untagged]) ->
  (int[@untagged]) ->
  (int64[@unboxed]) ->
  (int64[@unboxed]) ->
  (int64[@unboxed]) = "nx_ml_atomic_bytecode" "nx_ml_atomic_add_int64"
[@@noalloc]

let make : type v s. handle -> (v, s) Strided.t -> (v, s) t =
 fun handle { dtype; layout; _ } ->
  let length = Layout.numel layout and excess = -1 lsl Dtype.bits dtype in
  let make ?(least = 0) carrier =
    { handle; dtype; carrier; least; excess; length; last = length - 1 }
  in
  let integer : v Dtype.integer -> (v, s) t = function
    | As_int32 -> make (Wide Int32)
    | As_int64 -> make (Wide Int64)
    | As_int -> make ~least:(Dtype.min_value dtype) Int
  in
  match Dtype.kind dtype with
  | Signed carried | Unsigned carried -> integer carried
  | Float -> make (Other Float)
  | Boolean -> make (Other Bool)
  | Complex -> assert false (* [handle] has refused it. *)

let with_ array f =
  Scope.run (fun scope ->
      let t = make (handle scope array) array in
      match f t with
      | result ->
          t.last <- -1;
          result
      | exception exn ->
          t.last <- -1;
          raise exn)

(* These return their exceptions. A caller that sees the [raise] need not save
   its registers, and stores slow a locked instruction down. *)

let invalid name format =
  let exn message = Invalid_argument message in
  Printf.ksprintf exn ("Atomic.%s: " ^^ format) name

let[@inline never] bad_position name t i =
  if t.last < t.length - 1 then invalid name "the handle's scope has ended"
  else invalid name "position %d is outside an array of %d elements" i t.length

let[@inline never] bad_value name t x seen =
  invalid name "%d is out of range for %s, which holds %d to %d"
    (if (x - t.least) land t.excess <> 0 then x else seen)
    (Dtype.name t.dtype) t.least (Dtype.max_value t.dtype)

let[@inline never] not_bitwise name t =
  invalid name "%s has no bitwise operation" (Dtype.name t.dtype)

let[@inline] run (type v s) name op (t : (v, s) t) i (x : v) (seen : v) : v =
  if i lor (t.last - i) < 0 then raise (bad_position name t i);
  match t.carrier with
  | Int ->
      let least = t.least in
      if ((x - least) lor (seen - least)) land t.excess <> 0 then
        raise (bad_value name t x seen);
      let x = Int64.of_int x and seen = Int64.of_int seen in
      if op = Add then Int64.to_int (add_int t.handle op i x seen)
      else Int64.to_int (apply t.handle op i x seen)
  | Wide Int32 ->
      let x = Int64.of_int32 x and seen = Int64.of_int32 seen in
      if op = Add then Int64.to_int32 (add_int32 t.handle op i x seen)
      else Int64.to_int32 (apply t.handle op i x seen)
  | Wide Int64 ->
      if op = Add then add_int64 t.handle op i x seen
      else apply t.handle op i x seen
  | Other Float ->
      if op = And || op = Or || op = Xor then raise (not_bitwise name t);
      Int64.float_of_bits
        (apply t.handle op i (Int64.bits_of_float x) (Int64.bits_of_float seen))
  | Other Bool ->
      apply t.handle op i
        (Int64.of_int (Bool.to_int x))
        (Int64.of_int (Bool.to_int seen))
      <> 0L

let[@inline] zero (type v) (carrier : v carrier) : v =
  match carrier with
  | Int -> 0
  | Wide Int32 -> 0l
  | Wide Int64 -> 0L
  | Other Float -> 0.
  | Other Bool -> false

let[@inline] get t i =
  let unused = zero t.carrier in
  run "get" Get t i unused unused

let[@inline] set t i x = ignore (run "set" Exchange t i x x)
let[@inline] exchange t i x = run "exchange" Exchange t i x x

let[@inline] compare_and_swap t i ~seen x =
  run "compare_and_swap" Compare_and_swap t i x seen

let[@inline] fetch_add t i x = run "fetch_add" Add t i x x
let[@inline] fetch_sub t i x = run "fetch_sub" Sub t i x x
let[@inline] fetch_min t i x = run "fetch_min" Min t i x x
let[@inline] fetch_max t i x = run "fetch_max" Max t i x x
let[@inline] fetch_and t i x = run "fetch_and" And t i x x
let[@inline] fetch_or t i x = run "fetch_or" Or t i x x
let[@inline] fetch_xor t i x = run "fetch_xor" Xor t i x x
