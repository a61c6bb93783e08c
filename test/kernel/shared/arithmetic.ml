module K = Nx_array_kernel

let pairs values =
  let all =
    List.concat_map (fun a -> List.map (fun b -> (a, b)) values) values
  in
  Array.split (Array.of_list all)

(* Checks every operation on every pair of values, with one kernel. *)
let table (launch : Kit.launcher) ty dtype ~check values operations =
  let xs, ys = pairs values in
  let n = Array.length xs in
  let kernel =
    K.(
      kernel "table" (output "out" ty @-> input "x" ty @-> input "y" ty @-> nil)
      @@ fun out x y ->
      let* i = global_id X in
      let row k (op, _) =
        out.%((int k * grid_size X) + i) <- op x.%(i) y.%(i)
      in
      seq (List.mapi row operations))
  in
  let out = Nx_array.zeros dtype [| List.length operations; n |] in
  let operand values = K.Array (Nx_array.of_array dtype [| n |] values) in
  launch kernel ~grid:[| n |] [ Array out; operand xs; operand ys ];
  operations
  |> List.iteri @@ fun k (_, reference) ->
     check
       ~expected:(Array.map2 reference xs ys)
       (Nx_array.to_array (Nx_array.index ~axis:0 k out))

let comparisons ty of_truth =
  List.map
    (fun (op, test) ->
      ((fun a b -> K.cast ty (op a b)), fun a b -> of_truth (test a b)))
    [
      (K.( = ), ( = ));
      (K.( <> ), ( <> ));
      (K.( < ), ( < ));
      (K.( <= ), ( <= ));
      (K.( > ), ( > ));
      (K.( >= ), ( >= ));
    ]

module type Integer = sig
  type t

  val of_int : int -> t
  val to_int : t -> int
  val to_string : t -> string
  val min_int : t
  val max_int : t
  val add : t -> t -> t
  val sub : t -> t -> t
  val mul : t -> t -> t
  val div : t -> t -> t
  val rem : t -> t -> t
  val logand : t -> t -> t
  val logor : t -> t -> t
  val logxor : t -> t -> t
  val shift_left : t -> int -> t
  val shift_right : t -> int -> t
  val shift_right_logical : t -> int -> t
end

let integers (type t) launch (module I : Integer with type t = t) ty dtype =
  let zero = I.of_int 0 and bits = Nx_array.Dtype.bits dtype in
  let total f a b = if b = zero then zero else f a b in
  let shift f a b = f a (I.to_int b land (bits - 1)) in
  let by n op reference =
    ( (fun a _ -> op a K.(cast ty (int n))),
      fun a _ -> total reference a (I.of_int n) )
  in
  let check ~expected actual =
    Array.iter2 (fun expected -> Check.equal I.to_string ~expected) expected
      actual
  in
  table launch ty dtype ~check
    (I.min_int :: I.max_int
    :: List.map I.of_int [ 0; 1; -1; 2; 7; -7; 31; 32; 33; 64; 65; 123456789 ])
    ([
       (K.( + ), I.add);
       (K.( - ), I.sub);
       (K.( * ), I.mul);
       (K.( / ), total I.div);
       (K.( mod ), total I.rem);
       (K.( land ), I.logand);
       (K.( lor ), I.logor);
       (K.( lxor ), I.logxor);
       (K.( lsl ), shift I.shift_left);
       (K.( lsr ), shift I.shift_right_logical);
       (K.( asr ), shift I.shift_right);
       (K.min, min);
       (K.max, max);
       ((fun a _ -> K.neg a), fun a _ -> I.sub zero a);
       ((fun a _ -> K.lnot a), fun a _ -> I.logxor a (I.of_int (-1)));
       ( (fun a b -> K.(if_ (a + b > a) a b)),
         fun a b -> if I.add a b > a then a else b );
     ]
    @ List.concat_map
        (fun n -> [ by n K.( / ) I.div; by n K.( mod ) I.rem ])
        [ 0; -1; 3 ]
    @ comparisons ty (fun truth -> I.of_int (Bool.to_int truth)))

let reals launch ty dtype =
  let round = Nx_array.Dtype.of_float dtype in
  let rounded f a b = round (f a b) in
  table launch ty dtype ~check:Check.same_floats
    (List.map round
       [ 0.; -0.; 1.; -1.5; 0.1; 3.; 6e-8; 60000.; 1e-40; 3e38; infinity; nan ])
    ([
       (K.( +. ), rounded ( +. ));
       (K.( -. ), rounded ( -. ));
       (K.( *. ), rounded ( *. ));
       (K.( /. ), rounded ( /. ));
       (K.min, Float.min);
       (K.max, Float.max);
       ((fun a _ -> K.neg a), fun a _ -> -.a);
       ((fun a _ -> K.sqrt a), fun a _ -> round (sqrt a));
       ((fun a b -> K.((a +. b) -. a)), fun a b -> round (round (a +. b) -. a));
     ]
    @ comparisons ty Bool.to_float)

let intrinsics =
  let rint x = if Float.abs x < 0x1p51 then x +. 0x1.8p52 -. 0x1.8p52 else x in
  List.map
    (fun (name, f) -> (name, 1, fun x -> f x.(0)))
    Float.
      [
        ("sqrt", sqrt);
        ("rsqrt", fun x -> 1. /. sqrt x);
        ("cbrt", cbrt);
        ("exp", exp);
        ("exp2", exp2);
        ("expm1", expm1);
        ("log", log);
        ("log2", log2);
        ("log10", log10);
        ("log1p", log1p);
        ("sin", sin);
        ("cos", cos);
        ("tan", tan);
        ("asin", asin);
        ("acos", acos);
        ("atan", atan);
        ("sinh", sinh);
        ("cosh", cosh);
        ("tanh", tanh);
        ("floor", floor);
        ("ceil", ceil);
        ("trunc", trunc);
        ("rint", rint);
        ("fabs", abs);
      ]
  @ List.map
      (fun (name, f) -> (name, 2, fun x -> f x.(0) x.(1)))
      Float.
        [
          ("pow", pow);
          ("atan2", atan2);
          ("hypot", hypot);
          ("fmod", rem);
          ("copysign", copy_sign);
        ]
  @ [ ("fma", 3, fun x -> Float.fma x.(0) x.(1) x.(2)) ]

let all_intrinsics launch =
  let call (name, arity, reference) =
    ( (fun a b -> K.intrinsic name (List.take arity [ a; b; a ])),
      fun a b -> reference [| a; b; a |] )
  in
  let close expected actual =
    let error = Float.abs (actual -. expected) in
    if compare expected actual <> 0 && not (error <= 1e-6 *. Float.abs expected)
    then Check.fail "%g is not near %g" actual expected
  in
  table launch K.f32 Float32
    ~check:(fun ~expected -> Array.iter2 close expected)
    [ 0.375; -0.75; 2.5; -3.5; 9. ]
    (List.map call intrinsics)

let unfused (launch : Kit.launcher) =
  let kernel =
    K.(
      kernel "madd" (output "out" f32 @-> input "x" f32 @-> nil) @@ fun out x ->
      let a = x.%(int 0) and b = x.%(int 1) and c = x.%(int 2) in
      seq [ out.%(int 0) <- (a *. b) +. c; out.%(int 1) <- fma a b c ])
  in
  let a = 1. +. 0x1p-12 and out = Kit.floats [| nan; nan |] in
  launch kernel ~grid:[| 1 |]
    [ Array out; Array (Kit.floats [| a; a; -1. -. 0x1p-11 |]) ];
  Check.floats ~expected:[| 0.; 0x1p-24 |] (Nx_array.to_array out)

let literals (launch : Kit.launcher) =
  let whole =
    [
      (K.(cast i64 (neg (int (-5)))), 5L);
      (K.(cast i64 (int 3 - int (-5))), 8L);
      (K.(cast i64 (int (-2147483648))), -2147483648L);
      (K.(cast i64 (int (-2147483648) - int 1)), 2147483647L);
      (K.(cast i64 (int (-2147483648) < int 0)), 1L);
      (K.int64 Int64.min_int, Int64.min_int);
      (K.int64 Int64.max_int, Int64.max_int);
      (K.(int64 1L lsl int64 40L), 0x100_0000_0000L);
      (K.(cast i64 (float nan)), 0L);
      (K.(cast i64 (cast i32 (float 1e20))), 2147483647L);
      (K.(cast i64 (cast i32 (int64 0x1_0000_0007L))), 7L);
      (K.(cast i64 (not (bool false) && (bool false || bool true))), 1L);
    ]
  and real =
    List.map
      (fun x -> (K.float x, Kit.single x))
      [ infinity; neg_infinity; nan; -0.; 0.1; 1e-45; 3.4e38; 1e39; 16777217. ]
    @ [ (K.(neg (float (-5.))), 5.); (K.(cast f32 (half 0.1)), 0x1.998p-4) ]
  in
  let stores out = List.mapi (fun k (e, _) -> K.(out.%(int k) <- e)) in
  let kernel =
    K.(kernel "literals" (output "a" i64 @-> output "b" f32 @-> nil))
    @@ fun a b -> K.seq (stores a whole @ stores b real)
  in
  let a = Nx_array.zeros Int64 [| List.length whole |]
  and b = Nx_array.zeros Float32 [| List.length real |] in
  launch kernel ~grid:[| 1 |] [ Array a; Array b ];
  List.iteri
    (fun k (_, expected) ->
      Check.equal Int64.to_string ~expected (Nx_array.get a [| k |]))
    whole;
  Check.same_floats
    ~expected:(Array.of_list (List.map snd real))
    (Nx_array.to_array b)

let scalars (launch : Kit.launcher) =
  let kernel =
    K.(
      kernel "scalars"
        (value "a" i32 @-> value "b" i64 @-> output "out" f32 @-> value "c" f16
       @-> value "d" f32 @-> value "e" boolean @-> nil)
      @@ fun a b out c d e ->
      [
        cast f32 a; cast f32 b; cast f32 c; d; cast f32 e; cast f32 (length out)
      ]
      |> List.mapi (fun k x -> out.%(int k) <- x)
      |> seq)
  in
  let out = Nx_array.zeros Float32 [| 2; 3 |] in
  launch kernel ~grid:[| 1 |]
    [ Int (-3); Int (1 lsl 40); Array out; Float 0.1; Float 0.1; Bool true ];
  Check.floats
    ~expected:[| -3.; 0x1p40; 0x1.998p-4; Kit.single 0.1; 1.; 6. |]
    (Nx_array.to_array out)

let register launch =
  Check.test "i32 operators" (fun () ->
      integers launch (module Int32) K.i32 Int32);
  Check.test "i64 operators" (fun () ->
      integers launch (module Int64) K.i64 Int64);
  Check.test "f32 operators" (fun () -> reals launch K.f32 Float32);
  Check.test "f16 operators" (fun () -> reals launch K.f16 Float16);
  Check.test "every intrinsic" (fun () -> all_intrinsics launch);
  Check.test "a * b + c rounds twice" (fun () -> unfused launch);
  Check.test "literals" (fun () -> literals launch);
  Check.test "scalar parameters" (fun () -> scalars launch)
