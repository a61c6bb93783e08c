(* What is particular to maps with reductions on the host, and their errors.
   Their results on every device are in test/gpu/fused_maps.ml. *)

module Nx = Nx_array
module K = Nx_array_kernel

let zeros shape = Nx.zeros Float32 shape
let of_x name body = K.(map name (element "x" f32 @-> nil)) body
let total = of_x "total" K.Along.sum
let share = of_x "share" K.(fun x -> x /. Along.sum x)

let dot =
  K.(map "dot" (element "a" f32 @-> element "x" f32 @-> nil))
    K.(fun a x -> Along.sum (a *. x))

let () =
  Check.test "the bits do not depend on the thread count" @@ fun () ->
  [
    ([| 3_000_001 |], 0);
    ([| 3; 400_000 |], 1);
    ([| 50_000; 40 |], 0);
    ([| 900; 1100 |], 1);
  ]
  |> List.iter @@ fun (shape, axis) ->
     let x = Arrays.noise ~seed:1 shape in
     let run threads =
       let y = zeros shape in
       Arrays.with_threads threads (fun () ->
           K.Maps.apply share ~axes:[ axis ] ~out:[ Any y ] [ Array x ]);
       y
     in
     List.iter (fun n ->
         Check.that "the same" (Nx.equal (run 1) (run n))) [ 2; 7 ]

let () =
  Check.test "a long sum is as accurate as that of Ops" @@ fun () ->
  let out = zeros [||]
  and tenths = Arrays.repeated Float32 [| 50_000_000 |] 0.1 in
  K.apply total ~out [ Array tenths ];
  Check.that "within 1e-6" (Float.abs ((Nx.get out [||] /. 5e6) -. 1.) < 1e-6)

let () =
  Check.test "pairs in branches, and with a name" @@ fun () ->
  let signed =
    let open K in
    of_x "signed" @@ fun x ->
    let* total = Along.sum x in
    let* both =
      if_ (total < float 0.) (Maps.pair (neg x) (neg total)) (Maps.pair x total)
    in
    both
  in
  let x = Kit.floats [| 1.; -3. |] and y = zeros [| 2 |] and sum = zeros [||] in
  K.Maps.apply signed ~out:[ Any y; Any sum ] [ Array x ];
  Check.floats ~expected:[| -1.; 3. |] (Nx.to_array y);
  Check.floats ~expected:[| 2. |] (Nx.to_array sum)

let () =
  Check.test "empty rows" @@ fun () ->
  let run body =
    let out = Nx.full Float32 [| 2 |] 7. in
    K.Maps.apply (of_x "empty" body) ~axes:[ 1 ] ~out:[ Any out ]
      [ Array (zeros [| 2; 0 |]) ];
    Nx.to_array out
  in
  Check.floats ~expected:[| 1.; 1. |]
    (run K.(fun x -> Along.sum x +. Along.prod x));
  Check.floats ~expected:[| nan; nan |] (run K.Along.mean);
  Check.invalid ~saying:[ "no element" ] (fun () -> run K.Along.max)

let () =
  Check.test "what is wrong with an application" @@ fun () ->
  let x = zeros [| 3; 3 |] in
  let apply ?(axes = [ 1 ]) map out inputs () =
    K.Maps.apply map ~axes ~out:(List.map (fun a -> Nx.Any a) out)
      (List.map (fun a -> K.Array a) inputs)
  in
  let mismatch saying = Check.refused ~saying Shape_mismatch in
  mismatch [ {|uses "x" outside any reduction|} ]
    (apply share [ zeros [| 3 |] ] [ x ]);
  mismatch [ "must have [3; 3] or [3]" ] (apply total [ zeros [| 4 |] ] [ x ]);
  mismatch [ "[3; 3] and [2]" ]
    (apply dot [ zeros [| 3 |] ] [ x; zeros [| 2 |] ]);
  let y = zeros [| 3 |] in
  Check.refused ~saying:[ {|its input "x"|} ] Overlapping
    (apply dot [ y ] [ x; y ]);
  Check.invalid ~saying:[ "axis 2" ] (apply ~axes:[ 2 ] total [ y ] [ x ]);
  Check.invalid ~saying:[ "~out has 0 arrays" ] (apply total [] [ x ]);
  Check.invalid ~saying:[ "no ~axes" ] (apply (of_x "plain" Fun.id) [ x ] [ x ])

let () =
  Check.test "what is wrong with a definition" @@ fun () ->
  let invalid saying body =
    Check.invalid ~saying (fun () -> of_x "wrong" body)
  in
  let open K in
  invalid [ {|depends on "k"|} ] (fun x ->
      let& k = named "k" x in
      Along.sum !k);
  invalid [ "not in a helper" ]
    (helper "inner" (value "x" f32 @-> nil) Along.sum);
  invalid [ "more than 8 reductions" ] (fun x ->
      List.fold_left (fun y _ -> x +. Along.sum y) x (List.init 9 Fun.id));
  Check.invalid ~saying:[ "body of a map" ] (fun () ->
      kernel "k" (output "y" f32 @-> nil) (fun y ->
          y.%(int 0) <- Along.sum (float 1.)));
  Check.invalid ~saying:[ "has a reduction" ] (fun () -> of_map total)

let () =
  ignore Kit.scratch;
  Check.run ()
