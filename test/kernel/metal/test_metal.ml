(* Metal's table and refusals, and its text as clang runs it. *)

module K = Nx_array_kernel

let metal kernel = K.source Metal kernel

let () =
  Check.test "the binding table, the options and the pragma" @@ fun () ->
  let source = metal Cooperative.transpose in
  Check.that "an array has two slots, and a value one"
    (source.bindings
    = [ K.Elements "out"; Length "out"; Elements "a"; Length "a" ]
      @ [ K.Value "rows"; Value "columns" ]);
  Check.string
    ~expected:"-fmetal-math-mode=safe -fmetal-math-fp32-functions=precise"
    (String.concat " " source.options);
  Check.that "the pragma has a line at file scope"
    (Check.contains source.text "\n#pragma METAL fp contract(off)\n");
  Check.that "safe math needs no option"
    (Check.contains source.text "\n#pragma METAL fp math_mode(safe)\n")

let () =
  Check.test "a loop that guards an access has an effect" @@ fun () ->
  let kernel =
    K.(
      kernel "spin" (output "out" i32 @-> value "n" i32 @-> nil) @@ fun out n ->
      seq [ while_ (n >= length out) unit; out.%(n) <- n ])
  in
  Check.that "in Metal" (Check.contains (metal kernel).text "volatile bool");
  Check.that "in CUDA" (Check.contains (K.source Cuda kernel).text "volatile")

type signature =
  Signature : ('f, unit, [ `Kernel ]) K.parameters * 'f -> signature

let () =
  Check.test "31 slots are the most" @@ fun () ->
  let rec values n =
    if n = 0 then Signature (K.nil, K.unit)
    else
      let (Signature (rest, body)) = values (n - 1) in
      Signature (K.(value (Printf.sprintf "p%d" n) i32 @-> rest), fun _ -> body)
  in
  let with_slots n =
    let (Signature (rest, body)) = values (n - 2) in
    metal K.(kernel "wide" (input "a" f32 @-> rest) (fun _ -> body))
  in
  Check.int ~expected:31 (List.length (with_slots 31).bindings);
  Check.invalid ~saying:[ "32"; "31"; "\"p1\"" ] (fun () -> with_slots 32)

let () =
  Check.test "refusals say what and where" @@ fun () ->
  let refuses saying kernel =
    Check.invalid ~saying:("Metal" :: "\"k\"" :: saying) (fun () ->
        metal kernel)
  in
  let open K in
  let storing x =
    kernel "k" (output "o" f32 @-> nil) (fun o -> o.%(int 0) <- x)
  in
  let inside = helper "inside" nil (cast f32 (double 2.5)) in
  let wide = record "wide" (member "mass" f64) in
  refuses [ "f64"; "2.5" ] (storing (cast f32 (double 2.5)));
  refuses [ "f64"; "inside" ] (storing inside);
  refuses [ "f64"; "unused" ]
    (kernel "k" (value "unused" f64 @-> nil) (fun _ -> unit));
  refuses [ "f64"; "mass" ]
    (kernel "k" (input "a" wide @-> nil) (fun _ -> unit));
  refuses [ "f64"; "stored" ]
    (kernel "k" (input ~dtype:(Any Float64) "stored" f32 @-> nil) (fun _ ->
         unit));
  refuses [ "atomic"; "total" ]
    (kernel "k" (output "total" i64 @-> nil) @@ fun total ->
     let* _ = atomic Add (at total (int 0)) (int64 1L) in
     unit);
  refuses [ "narrower"; "o[0]" ]
    (kernel "k" (output ~dtype:(Any Int4) "o" i32 @-> nil) @@ fun o ->
     o.%(int 0) <- int 1)

let transposes launch =
  let rows = 19 and columns = 27 in
  let a = Sample.iota Float32 [| rows; columns |] in
  let out = Nx_array.zeros Float32 [| columns; rows |] in
  (launch : Kit.launcher)
    Cooperative.transpose ~grid:[| 32; 24 |] ~group:[| 8; 8 |]
    [ Array out; Array a; Int rows; Int columns ];
  Check.that "transposed" (Nx_array.equal out (Nx_array.transpose a))

let group_histogram () =
  let kernel =
    K.(
      kernel "histogram" (output "bins" i32 @-> input "x" i32 @-> nil)
      @@ fun bins x ->
      threadgroup_array "own" i32 16 @@ fun own ->
      let add_one =
        helper "add_one" (value "k" i32 @-> nil) @@ fun k ->
        let& seen = int 0 in
        while_
          (let* _ = seen := own.%(k) in
           compare_and_swap (at own k) ~seen:!seen (!seen + int 1) <> !seen)
          unit
      in
      let i = local_id X in
      let* _ =
        seq [ own.%(i) <- int 0; barrier; add_one x.%(global_id X); barrier ]
      in
      let* _ = atomic Add (at bins i) own.%(i) in
      unit)
  in
  let values = Array.init 1024 (fun i -> i * i * i mod 1021 mod 16) in
  let expected = Array.make 16 0 and bins = Kit.zeros 16 in
  Array.iter (fun v -> expected.(v) <- expected.(v) + 1) values;
  Simulator.launch kernel ~grid:[| 1024 |] ~group:[| 16 |]
    [ Array bins; Array (Kit.ints values) ];
  Check.ints ~expected (Kit.to_ints bins)

let ulps ~exact actual =
  if compare (Kit.single exact) actual = 0 then
    if actual = 0. && Float.sign_bit exact <> Float.sign_bit actual then
      infinity
    else 0.
  else
    Float.abs (actual -. exact)
    /. ldexp 1. (max (snd (frexp exact) - 24) (-149))

let own_maths name () =
  let _, arity, reference =
    List.find (fun (own, _, _) -> own = name) Arithmetic.intrinsics
  in
  let random = Random.State.make [| 7 |] and n = 200_000 in
  let edges =
    [|
      0.; -0.; 1e-8; -1e-8; 2e19; 1e-45; 3.4e38; -1.; -27.; 88.7; infinity; nan
    |]
  in
  let draw edge i =
    if i < 144 then Kit.single edges.(edge i)
    else if i mod 2 = 0 then Int32.float_of_bits (Random.State.bits32 random)
    else Kit.single (Random.State.float random 6. -. 3.)
  in
  let xs = Array.init n (draw (fun i -> i mod 12))
  and ys = Array.init n (draw (fun i -> i / 12)) in
  let kernel =
    K.(
      kernel name (output "out" f32 @-> input "x" f32 @-> input "y" f32 @-> nil)
      @@ fun out x y ->
      for_ (int 0) (length out) @@ fun i ->
      out.%(i) <- intrinsic name (List.take arity [ x.%(i); y.%(i) ]))
  in
  let out = Nx_array.zeros Float32 [| n |] in
  Simulator.launch kernel ~grid:[| 1 |]
    [ Array out; Array (Kit.floats xs); Array (Kit.floats ys) ];
  Nx_array.to_array out
  |> Array.iteri @@ fun i actual ->
     let error = ulps ~exact:(reference [| xs.(i); ys.(i) |]) actual in
     if not (error <= if name = "cbrt" then 1. else 2.) then
       Check.fail "at %h, %h, %h is %g ulp out" xs.(i) ys.(i) actual error

let random_kernels () =
  Sample.repeat 8 @@ fun random ->
  let kernel = Random_kernel.make random in
  Check.same_floats
    ~expected:(Random_kernel.run K.launch kernel)
    (Random_kernel.run Simulator.launch kernel)

let narrow_dtypes () =
  let convert ty from into (a : _ Nx_array.t) =
    let kernel =
      K.(
        kernel "convert"
          (output ~dtype:(Any into) "out" ty @-> input ~dtype:(Any from) "a" ty
           @-> nil)
        @@ fun out a -> out.%(global_id X) <- a.%(global_id X))
    in
    let out = Nx_array.zeros into [| 256 |] in
    Simulator.launch kernel ~grid:[| 256 |] [ Array out; Array a ];
    Check.that "as Ops.cast" (Nx_array.equal out (Nx_array.Ops.cast into a))
  in
  Sample.repeat 1 @@ fun random ->
  let sample dtype =
    Sample.array random dtype (Nx_array.Layout.contiguous [| 256 |])
  in
  convert K.f32 Bfloat16 Float8_e4m3fn (sample Bfloat16);
  convert K.i32 Int4 Bfloat16 (sample Int4)

let outside () =
  let kernel =
    K.(
      kernel "outside" (output "out" i32 @-> input "a" i32 @-> nil)
      @@ fun out a ->
      let* i = global_id X in
      seq
        [
          out.%(i) <- a.%((i - int 1) * int 100_000); out.%(int (-100_000)) <- i
        ])
  in
  let out = Kit.ints [| 9; 9; 9 |] in
  Simulator.launch kernel ~grid:[| 3 |] [ Array out; Array (Kit.ints [| 5 |]) ];
  Check.ints ~expected:[| 0; 5; 0 |] (Kit.to_ints out)

let planted_faults () =
  let is_caught test part by =
    match test (Simulator.launch_edited (Simulator.replace part ~by)) with
    | () -> Check.fail "%S in place of %S went unnoticed" by part
    | exception Check.Failed _ -> ()
  in
  is_caught Arithmetic.unfused "#pragma METAL fp contract(off)" "";
  is_caught transposes "threadgroup f32 *" "device f32 *";
  is_caught transposes "threadgroup f32 *" "f32 *";
  is_caught transposes "[[threads_per_grid]]" "[[threads_in_grid]]";
  is_caught transposes "typedef float f32" "typedef double f32"

let () =
  if Simulator.is_available () then (
    Arithmetic.register Simulator.launch;
    Control.register Simulator.launch;
    Composites.register Simulator.launch;
    Check.test "a tiled transpose" (fun () -> transposes Simulator.launch);
    Check.test "atomics on threadgroup memory" group_histogram;
    List.iter
      (fun name -> Check.test (name ^ ", which Metal lacks") (own_maths name))
      [ "cbrt"; "hypot"; "expm1"; "log1p" ];
    Check.test "random kernels agree with the C" random_kernels;
    Check.test "narrow dtypes" narrow_dtypes;
    Check.test "outside an array, a read is zero and a write is skipped"
      outside;
    Check.test "the simulator notices planted faults" planted_faults)
  else
    print_endline "Skipped running the Metal text: it needs clang 14 or later.";
  Check.run ()
