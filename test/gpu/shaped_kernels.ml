(* Kernels over shaped arrays, and the newer operations on numbers. *)

module Nx = Nx_array
module Ops = Nx.Ops
module K = Nx_array_kernel
module Layout = Nx.Layout

let device = Target.device
let up a = K.Array (Twin.up a)

let transposes (Nx.Dtype.Any dtype as any) =
  Target.sampled ("a shaped transpose of " ^ Nx.Dtype.name dtype)
  @@ fun random ->
  let transpose =
    let open K in
    let open Shaped in
    let m = extent "m" and n = extent "n" in
    kernel "transpose"
      (output ~dtype:any "b" f32 [ n; m ] @-> input ~dtype:any "a" f32 [ m; n ]
      @-> nil)
    @@ fun b a -> b.%{global_id X; global_id Y} <- a.%{global_id Y; global_id X}
  in
  for _ = 1 to if Target.is_gpu then 2 else 30 do
    let m = 1 + Random.State.int random 9
    and n = 1 + Random.State.int random 1200 in
    let a =
      Inputs.small_integers random dtype (Sample.layout random [| m; n |])
    in
    let before =
      Sample.array random dtype (Sample.distinct random [| n; m |])
    in
    let b = Twin.up before in
    K.launch transpose ~grid:[| n; m |] [ Array b; up a ];
    Twin.written ~before ~expected:(Nx.transpose a) b
  done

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

let register () =
  List.iter transposes [ Any Float32; Any Bfloat16; Any Int4; Any Bit ];
  float_atomics K.f32 Float32;
  float_atomics K.f64 Float64;
  Target.sampled "bitcasts and unsigned operations" bits;
  List.iter (same_bits_as_ops K.f32 Float32) maths;
  List.iter (same_bits_as_ops K.f64 Float64) maths;
  List.iter (same_bits_as_ops K.f16 Float16) [ "exp"; "tanh" ]
