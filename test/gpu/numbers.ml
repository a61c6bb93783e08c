(* The kernel language's operations on numbers: float atomics, bitcasts,
   unsigned arithmetic and intrinsics. *)

module Nx = Nx_array
module Ops = Nx.Ops
module K = Nx_array_kernel
module Layout = Nx.Layout

let device = Target.device
let up a = K.Array (Twin.up a)

let float_atomics ty dtype =
  Target.sampled ("float atomics of " ^ Nx.Dtype.name dtype) @@ fun random ->
  let gather =
    let open K in
    kernel "gather" (output "cells" ty @-> input "x" ty @-> nil)
    @@ fun cells x ->
    [ Add; Sub; Min; Max; Exchange ]
    |> List.mapi (fun k update ->
           let* _ = Floats.atomic update (at cells (int k)) x.%(global_id X) in
           unit)
    |> seq
  in
  let x =
    Inputs.small_integers random dtype (Layout.contiguous [| 200_000 |])
  in
  let cells = Twin.up (Nx.full dtype [| 5 |] 0.5) in
  K.launch gather ~grid:[| 200_000 |] [ Array cells; up x ];
  let cells = Nx.to_array (Twin.down cells)
  and sum = Nx.get (Ops.sum dtype x) [||] in
  Check.floats ~expected:[| 0.5 +. sum; 0.5 -. sum; -3.; 3. |]
    (Array.sub cells 0 4);
  Check.that "some element was exchanged" (Float.is_integer cells.(4))

let bits random =
  let layout = Layout.contiguous [| 500 |] in
  let check signed unsigned ty ~there_and_back =
    let a = Inputs.mixed random signed layout
    and b = Inputs.mixed random signed layout in
    let a' = Nx.bitcast unsigned a and b' = Nx.bitcast unsigned b in
    let agrees body (expected : _ Nx.t) =
      let map =
        K.(map "bits" (element "a" ty @-> element "b" ty @-> nil)) body
      in
      let out = Nx.zeros ~device expected.dtype [| 500 |] in
      K.apply map ~out [ up a; up b ];
      Twin.same ~expected out
    in
    agrees K.Bits.unsigned_div (Nx.bitcast signed (Ops.div a' b'));
    agrees K.Bits.unsigned_rem (Nx.bitcast signed (Ops.rem a' b'));
    agrees K.Bits.unsigned_less (Ops.less a' b');
    agrees (fun a _ -> K.(Bits.unsigned_cast f64 a)) (Ops.cast Float64 a');
    agrees (fun a _ -> there_and_back a) a
  in
  check Int32 Uint32 K.i32 ~there_and_back:(fun a ->
      K.Bits.(of_f32 (to_f32 a)));
  check Int64 Uint64 K.i64 ~there_and_back:(fun a ->
      K.Bits.(of_f64 (to_f64 a)));
  let one = K.(map "one" nil (Bits.of_f32 (float 1.))) in
  let out = Nx.zeros ~device Int32 [||] in
  K.apply one ~out [];
  Twin.same ~expected:(Nx.full Int32 [||] 0x3f80_0000l) out

let maths = "pow" :: "atan2" :: Named.maths

let same_bits_as_ops ty dtype name =
  Target.sampled
    (Printf.sprintf "intrinsic %s has the bits of Ops, in %s" name
    (Nx.Dtype.name dtype))
  @@ fun random ->
  let arity = if List.mem name [ "pow"; "atan2" ] then 2 else 1 in
  let map =
    K.(map name (element "a" ty @-> element "b" ty @-> nil))
    @@ fun a b -> K.intrinsic name (List.take arity [ a; b ])
  in
  (* Rare arguments take another way, so some blocks must have none. *)
  let sample () =
    let layout = Layout.contiguous [| 2000 |] in
    Ops.concat ~axis:0
      [
        Inputs.between random (-4.) 4. dtype layout;
        Inputs.mixed random dtype layout;
      ]
  in
  let a = sample () and b = sample ()
  and out = Nx.zeros ~device dtype [| 4000 |] in
  K.apply map ~out [ up a; up b ];
  let (Any expected) =
    Named.call name dtype (List.take arity [ Nx.Any a; Any b ])
  in
  Twin.same ~rule:Any_nan ~inputs:[ Any a; Any b ]
    ~expected:(Nx.expect dtype (Any expected)) out

let references =
  let one (name, f) = (name, 1, fun x _ _ -> f x)
  and two (name, f) = (name, 2, fun x y _ -> f x y) in
  let rint x = x +. 0x1p52 -. 0x1p52 in
  List.map one
    Float.
      [
        ("sqrt", sqrt); ("rsqrt", fun x -> 1. /. sqrt x); ("cbrt", cbrt);
        ("exp", exp); ("exp2", exp2); ("expm1", expm1); ("log", log);
        ("log2", log2); ("log10", log10); ("log1p", log1p); ("sin", sin);
        ("cos", cos); ("tan", tan); ("asin", asin); ("acos", acos);
        ("atan", atan); ("sinh", sinh); ("cosh", cosh); ("tanh", tanh);
        ("floor", floor); ("ceil", ceil); ("trunc", trunc); ("rint", rint);
        ("fabs", abs);
      ]
  @ List.map two
      Float.
        [
          ("pow", pow); ("atan2", atan2); ("hypot", hypot); ("fmod", rem);
          ("copysign", copy_sign);
        ]
  @ [ ("fma", 3, Float.fma) ]

(* One kernel computes a row for each intrinsic. Each is within 8 epsilons of
   OCaml's function, relative to the result. *)
let intrinsics ty dtype epsilon =
  let n = 500 and rows = List.length references in
  let computed =
    lazy
      (let random = Random.State.make [| n |] in
       let layout = Layout.contiguous [| 3; n |] in
       let a = Inputs.between random 0.01 3. dtype layout in
       let row a out r (name, arity, _) =
         let index r = K.(global_id X + (int r * int n)) in
         let arguments = List.init arity (fun k -> K.(a.%(index k))) in
         K.(out.%(index r) <- intrinsic name arguments)
       in
       let kernel =
         K.(kernel "intrinsics" (input "a" ty @-> output "out" ty @-> nil))
         @@ fun a out -> K.seq (List.mapi (row a out) references)
       in
       let out = Nx.zeros ~device dtype [| rows; n |] in
       K.launch kernel ~grid:[| n |] [ up a; Array out ];
       (a, Twin.down out))
  in
  let bound (x : Complex.t) = 8. *. epsilon *. Float.abs x.re in
  references
  |> List.iteri @@ fun r (name, _, f) ->
     Target.always ("intrinsic " ^ name ^ " " ^ Nx.Dtype.name dtype) @@ fun _ ->
     let a, out = Lazy.force computed in
     let value i =
       let argument k = Nx.get a [| k; i.(0) |] in
       f (argument 0) (argument 1) (argument 2)
     in
     (* Outside a function's domain, any NaN will do. *)
     let tamed a = Ops.(where (equal a a) a (Nx.full dtype [||] (-100.))) in
     Twin.same ~rule:(Within bound)
       ~inputs:[ Any (Nx.index ~axis:0 0 a); Any (Nx.index ~axis:0 1 a) ]
       ~expected:(tamed (Nx.init dtype [| n |] value))
       (tamed (Nx.index ~axis:0 r out))

let register () =
  float_atomics K.f32 Float32;
  float_atomics K.f64 Float64;
  Target.sampled "bitcasts and unsigned operations" bits;
  List.iter (same_bits_as_ops K.f32 Float32) maths;
  List.iter (same_bits_as_ops K.f64 Float64) maths;
  List.iter (same_bits_as_ops K.f16 Float16) [ "exp"; "tanh" ];
  intrinsics K.f16 Float16 0x1p-10;
  intrinsics K.f32 Float32 0x1p-23;
  intrinsics K.f64 Float64 0x1p-52
