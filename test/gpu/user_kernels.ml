(* Maps and kernels of the kernel language, against plain OCaml or Ops. *)

module Nx = Nx_array
module K = Nx_array_kernel
module Layout = Nx.Layout

let device = Target.device
let vector n = Layout.contiguous [| n |]

let multiply_add =
  K.(
    map "multiply_add"
      (value "a" f32 @-> element "x" f32 @-> element "y" f32 @-> nil)
      (fun a x y -> (a *. x) +. y))

let maps (kind, layout) =
  Target.sampled ("map " ^ kind) @@ fun random ->
  let x = Inputs.mixed random Bfloat16 layout in
  let y = Inputs.mixed random Float32 (Layout.contiguous (Nx.shape x)) in
  let a = Nx.full Float32 [||] 0.1 in
  let expected = Nx.Ops.(add (mul a (cast Float32 x)) y) in
  let out = Twin.up y in
  K.apply multiply_add ~out [ Float 0.1; Array (Twin.up x); Array out ];
  Twin.written ~rule:Any_nan ~inputs:[ Any x; Any y ] ~before:y ~expected out

let barriers _ =
  let reverse =
    K.(
      kernel "reverse" (input "a" i32 @-> output "b" i32 @-> nil) @@ fun a b ->
      threadgroup_array "tile" i32 256 @@ fun tile ->
      seq
        [
          tile.%(local_id X) <- a.%(global_id X);
          barrier;
          b.%(global_id X) <- tile.%(int 255 - local_id X);
        ])
  in
  let a = Sample.iota Int32 [| 40; 256 |] in
  let out = Nx.zeros ~device Int32 [| 40; 256 |] in
  K.launch reverse ~grid:[| 40 * 256 |] [ Array (Twin.up a); Array out ];
  Twin.same ~expected:(Nx.slice ~axis:1 ~step:(-1) a) out

let threadgroup_atomics _ =
  let count =
    K.(
      kernel "count" (output "totals" i32 @-> nil) @@ fun totals ->
      threadgroup_array "total" i32 1 @@ fun total ->
      let first = local_id X = int 0 in
      seq
        [
          when_ first (total.%(int 0) <- int 0);
          barrier;
          (let* _ = atomic Add (at total (int 0)) (local_id X) in
           unit);
          barrier;
          when_ first (totals.%(group_id X) <- total.%(int 0));
        ])
  in
  let out = Nx.zeros ~device Int32 [| 9 |] in
  K.launch count ~grid:[| 9 * 256 |] [ Array out ];
  Twin.same ~expected:(Nx.full Int32 [| 9 |] 32640l) out

(* Many threads update 64 cells. Each gives [x] of its own if the update
   commutes, and otherwise the one of its cell. *)
let atomics ty dtype =
  let cells = 64 and threads = 64 * 5 in
  let wide a = Nx.to_array (Nx.Ops.cast Int64 a) in
  let case label ~commutes update model =
    Target.sampled ("atomic " ^ label ^ " " ^ Nx.Dtype.name dtype)
    @@ fun random ->
    let before = Sample.array random dtype (vector cells) in
    let xs =
      if commutes then Sample.array random dtype (vector threads)
      else
        let row = Sample.array random dtype (vector cells) in
        Nx.reshape [| threads |] (Nx.copy (Nx.broadcast [| 5; cells |] row))
    in
    let kernel =
      K.(
        kernel "update"
          (output "cells" ty @-> input "xs" ty @-> output "old" ty @-> nil)
        @@ fun target xs old ->
        let i = global_id X in
        old.%(i) <- update (at target (i mod int cells)) xs.%(i))
    in
    let out = Twin.up before and old = Nx.zeros ~device dtype [| threads |] in
    K.launch kernel ~grid:[| threads |]
      [ Array out; Array (Twin.up xs); Array old ];
    let values = wide before and old = wide (Twin.down old) in
    values
    |> Array.iteri (fun cell initial ->
           Check.that "one thread saw the first value"
             (List.exists
                (fun k -> old.(cell + (k * cells)) = initial)
                [ 0; 1; 2; 3; 4 ]));
    wide xs
    |> Array.iteri (fun i x ->
           values.(i mod cells) <- model values.(i mod cells) x);
    let expected = Nx.Ops.cast dtype (Nx.of_array Int64 [| cells |] values) in
    Twin.written ~before ~expected out
  in
  [
    ("add", K.Add, Int64.add);
    ("sub", Sub, Int64.sub);
    ("min", Min, Int64.min);
    ("max", Max, Int64.max);
    ("and", And, Int64.logand);
    ("or", Or, Int64.logor);
    ("xor", Xor, Int64.logxor);
  ]
  |> List.iter (fun (label, update, model) ->
         case label ~commutes:true (K.atomic update) model);
  case "exchange" ~commutes:false (K.atomic Exchange) (fun _ x -> x);
  let add_by_swapping place x =
    K.(
      let& seen = x in
      let& found = compare_and_swap place ~seen:x (x + x) in
      let retry =
        seq
          [
            seen := !found;
            found := compare_and_swap place ~seen:!seen (!seen + x);
          ]
      in
      let* _ = while_ (!found <> !seen) retry in
      !seen)
  in
  case "compare_and_swap" ~commutes:true add_by_swapping Int64.add

(* One kernel stores records and variants, and another reads them. *)
let records_and_variants _ =
  let n = 100 in
  let open struct
    let pair = K.(record "pair" (member "n" i32 ** member "x" f64))

    let option, (none, some) =
      K.(
        variant "option"
          (case "None" no_member ++ case "Some" (member "p" pair)))
  end in
  let store =
    K.(
      kernel "store" (output "options" option @-> nil) @@ fun options ->
      let i = global_id X in
      options.%(i) <-
        if_ (i mod int 3 = int 0) (inject none ())
          (inject some (make pair (i, cast f64 i *. double 0.5))))
  and load =
    K.(
      kernel "load" (input "options" option @-> output "out" f64 @-> nil)
      @@ fun options out ->
      let total p =
        let n, x = fields pair p in
        cast f64 n +. x
      in
      out.%(global_id X) <-
        match_ options.%(global_id X)
          [ on none (fun () -> double (-1.)); on some total ])
  in
  let options = Nx.zeros ~device Uint8 [| n * 24 |] in
  let out = Nx.zeros ~device Float64 [| n |] in
  K.launch store ~grid:[| n |] [ Array options ];
  K.launch load ~grid:[| n |] [ Array options; Array out ];
  let value i = if i.(0) mod 3 = 0 then -1. else 1.5 *. float i.(0) in
  Twin.same ~expected:(Nx.init Float64 [| n |] value) out

let bounds_fault _ =
  let scatter =
    K.(
      kernel "scatter" (input "places" i32 @-> output "marks" i32 @-> nil)
      @@ fun places marks -> marks.%(places.%(global_id X)) <- int 1)
  in
  let run places marks =
    let places = Twin.up (Nx.of_array Int32 [| 2 |] places) in
    K.launch scatter ~grid:[| 2 |] [ Array places; Array marks ]
  in
  let all = Nx.zeros ~device Int32 [| 6 |] in
  let marks = Nx.slice ~axis:0 ~start:1 ~stop:5 all in
  Check.invalid ~saying:[ "marks" ] (fun () -> run [| 4l; -1l |] marks);
  run [| 0l; 3l |] marks;
  let expected = Nx.of_array Int32 [| 6 |] [| 0l; 1l; 0l; 0l; 1l; 0l |] in
  Twin.same ~expected all

let register () =
  List.iter maps (("contiguous", vector 4099) :: Inputs.strided);
  Target.always "barriers and threadgroup memory" barriers;
  Target.always "atomics in threadgroup memory" threadgroup_atomics;
  atomics K.i32 Int32;
  atomics K.i64 Int64;
  Target.always "records and variants" records_and_variants;
  Target.always "an access out of bounds is caught as it runs" bounds_fault
