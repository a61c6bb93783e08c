(* Kernels over shaped arrays. *)

module Nx = Nx_array
module K = Nx_array_kernel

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
    K.launch transpose ~grid:[| n; m |] [ Array b; Array (Twin.up a) ];
    Twin.written ~before ~expected:(Nx.transpose a) b
  done

let register () =
  List.iter transposes [ Any Float32; Any Bfloat16; Any Int4; Any Bit ]
