type handle

(* The OCaml type of the elements, in a form that one test tells. *)
type _ carrier =
  | Int : int carrier
  | Int32 : int32 carrier
  | Int64 : int64 carrier
  | Float : float carrier
  | Bool : bool carrier

type ('v, 's) t = {
  handle : handle;
  dtype : ('v, 's) Dtype.t;
  carrier : 'v carrier;
  least : int;
  greatest : int;
  (* [ended] once the scope has, so that one test covers both faults. *)
  mutable length : int;
}

let ended = -1

(* In the order of rust/core's [atomic::Op]. *)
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

let make : type v s. handle -> (v, s) Strided.t -> (v, s) t =
 fun handle { dtype; layout; _ } ->
  let make ?(least = 0) ?(greatest = 0) carrier =
    { handle; dtype; carrier; least; greatest; length = Layout.numel layout }
  in
  let integer : v Dtype.integer -> (v, s) t = function
    | As_int32 -> make Int32
    | As_int64 -> make Int64
    | As_int ->
        make ~least:(Dtype.min_value dtype) ~greatest:(Dtype.max_value dtype) Int
  in
  match Dtype.kind dtype with
  | Signed carried | Unsigned carried -> integer carried
  | Float -> make Float
  | Boolean -> make Bool
  | Complex -> assert false (* [handle] has refused it. *)

let with_ array f =
  Scope.run (fun scope ->
      let t = make (handle scope array) array in
      match f t with
      | result ->
          t.length <- ended;
          result
      | exception exn ->
          t.length <- ended;
          raise exn)

let fail name format = Printf.ksprintf invalid_arg ("Atomic.%s: " ^^ format) name

let[@inline never] bad_position name t i =
  if t.length = ended then fail name "the handle's scope has ended"
  else fail name "position %d is outside an array of %d elements" i t.length

let[@inline never] bad_value name t x seen =
  fail name "%d is out of range for %s, which holds %d to %d"
    (if x < t.least || x > t.greatest then x else seen)
    (Dtype.name t.dtype) t.least t.greatest

let[@inline never] not_bitwise name t =
  fail name "%s has no bitwise operation" (Dtype.name t.dtype)

let[@inline] run (type v s) name op (t : (v, s) t) i (x : v) (seen : v) : v =
  if i < 0 || i >= t.length then bad_position name t i
  else
    match t.carrier with
    | Int ->
        if x < t.least || x > t.greatest || seen < t.least || seen > t.greatest
        then bad_value name t x seen
        else
          Int64.to_int
            (apply t.handle op i (Int64.of_int x) (Int64.of_int seen))
    | Int32 ->
        Int64.to_int32
          (apply t.handle op i (Int64.of_int32 x) (Int64.of_int32 seen))
    | Int64 -> apply t.handle op i x seen
    | Float ->
        if op = And || op = Or || op = Xor then not_bitwise name t
        else
          Int64.float_of_bits
            (apply t.handle op i (Int64.bits_of_float x)
               (Int64.bits_of_float seen))
    | Bool ->
        apply t.handle op i
          (Int64.of_int (Bool.to_int x))
          (Int64.of_int (Bool.to_int seen))
        <> 0L

let zero : type v. v carrier -> v = function
  | Int -> 0
  | Int32 -> 0l
  | Int64 -> 0L
  | Float -> 0.
  | Bool -> false

let get t i = run "get" Get t i (zero t.carrier) (zero t.carrier)
let set t i x = ignore (run "set" Exchange t i x x)
let exchange t i x = run "exchange" Exchange t i x x

let compare_and_swap t i ~seen x =
  run "compare_and_swap" Compare_and_swap t i x seen

let fetch_add t i x = run "fetch_add" Add t i x x
let fetch_sub t i x = run "fetch_sub" Sub t i x x
let fetch_min t i x = run "fetch_min" Min t i x x
let fetch_max t i x = run "fetch_max" Max t i x x
let fetch_and t i x = run "fetch_and" And t i x x
let fetch_or t i x = run "fetch_or" Or t i x x
let fetch_xor t i x = run "fetch_xor" Xor t i x x
