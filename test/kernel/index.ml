module K = Nx_array_kernel

type operator = {
  symbolic : K.i32 K.expr -> K.i32 K.expr -> K.i32 K.expr;
  concrete : int -> int -> int;
}

type t = Leaf of int | Constant of int | Apply of operator * t * t

let leaf k = Leaf k
let constant n = Constant n
let wrap n = Int32.to_int (Int32.of_int n)
let operators = List.map (fun (symbolic, concrete) -> { symbolic; concrete })

let common =
  operators
    [ (K.( + ), ( + )); (K.( + ), ( + )); (K.( - ), ( - )); (K.( * ), ( * )) ]

let rare =
  let total f a b = if b = 0 then 0 else f a b in
  operators
    [
      (K.( / ), total ( / ));
      (K.( mod ), total ( mod ));
      (K.min, min);
      (K.max, max);
      (K.( land ), ( land ));
      (K.( lor ), ( lor ));
      (K.( lxor ), ( lxor ));
      (K.( lsl ), fun a b -> a lsl (b land 31));
      (K.( asr ), fun a b -> a asr (b land 31));
      (K.( lsr ), fun a b -> (a land 0xFFFF_FFFF) lsr (b land 31));
      ((fun a b -> K.(neg a + lnot b)), fun a b -> -a + lnot b);
      ((fun a b -> K.(if_ (a < int 3) b a)), fun a b -> if a < 3 then b else a);
      (K.(fun a b -> ( let* ) a (fun a -> (a * b) + a)),
       fun a b -> (a * b) + a);
    ]

let rec random state ~leaves ~depth =
  let below n = Random.State.int state n in
  if depth > 0 && below 5 > 0 then
    let part () = random state ~leaves ~depth:(depth - 1) in
    Apply
      ( Sample.pick state (if below 4 = 0 then rare else common),
        part (),
        part () )
  else if below 3 > 0 then Leaf (below leaves)
  else if below 8 > 0 then Constant (below 8 - 2)
  else
    Constant
      (Sample.pick state [ 0x7FFF_FFFF; -0x8000_0000; 0x4000_0000; 65536 ])

let rec build leaves = function
  | Leaf k -> List.nth leaves k
  | Constant n -> K.int n
  | Apply (op, a, b) -> op.symbolic (build leaves a) (build leaves b)

let rec evaluate leaves = function
  | Leaf k -> List.nth leaves k
  | Constant n -> n
  | Apply (op, a, b) ->
      wrap (op.concrete (evaluate leaves a) (evaluate leaves b))
