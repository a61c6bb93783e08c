(* Checks the example's report against the same scheme in scalar OCaml. *)

module Nx = Nx_array

let run tensors arguments =
  Check.with_folder @@ fun folder ->
  let model = Filename.concat folder "model.safetensors" in
  let log = Filename.concat folder "log" in
  Option.iter (Nx.Safetensors.save model) tensors;
  let status =
    Sys.command
      (Filename.quote_command "./quantize.exe" ~stdout:log ~stderr:log
         (arguments @ [ model ]))
  in
  (status, In_channel.with_open_text log In_channel.input_all)

(* Blocks of several magnitudes, of which the first is all zeros. *)
let weights =
  let random = Random.State.make [| 0 |] in
  Nx.init Float16 [| 50; 96 |] (fun i ->
      let magnitude = float (i.(0) * (1 + (i.(1) / 32))) in
      magnitude *. (Random.State.float random 2. -. 1.))

let checkpoint =
  [
    ("weight", Nx.Any weights);
    ("bias", Any (Nx.full Float32 [| 64 |] 0.3));
    ("ragged", Any (Nx.full Float32 [| 32; 5 |] 0.3));
    ("empty", Any (Nx.zeros Float32 [| 0; 32 |]));
    ("indices", Any (Nx.zeros Int8 [| 2; 32 |]));
  ]

let kept_bytes = (4 * 64) + (4 * 32 * 5) + 64

let agrees dtype ~bits ~greatest nearest =
  Check.test dtype @@ fun () ->
  let xs = Nx.to_array weights and single = Nx.Dtype.of_float Float32 in
  let peak = Array.fold_left (fun peak x -> max peak (abs_float x)) 0. in
  let energy = Array.fold_left (fun total x -> total +. (x *. x)) 0. in
  let error i x =
    let peak = peak (Array.sub xs (i / 32 * 32) 32) in
    let scale = Nx.Dtype.of_float Bfloat16 (single (peak /. greatest)) in
    if peak = 0. then 0. else (nearest (single (x /. scale)) *. scale) -. x
  in
  let errors = Array.mapi error xs in
  let status, text = run (Some checkpoint) [ "--dtype"; dtype ] in
  Check.int ~expected:0 status;
  Scanf.sscanf text "5 tensors, %d bytes %_[^\n] %s 1 %d %_fx %f%% %f"
  @@ fun before name after rms worst ->
  let is_close expected x = abs_float ((x /. expected) -. 1.) < 1e-3 in
  Check.string ~expected:dtype name;
  Check.int ~expected:(kept_bytes + (2 * 4800)) before;
  Check.int ~expected:(kept_bytes + (4800 * bits / 8) + (2 * 150)) after;
  Check.that text (is_close (100. *. sqrt (energy errors /. energy xs)) rms);
  Check.that text (is_close (peak errors) worst)

let () =
  agrees "int4" ~bits:4 ~greatest:7. Float.round;
  agrees "float4_e2m1fn" ~bits:4 ~greatest:6. (Nx.Dtype.of_float Float4_e2m1fn);
  agrees "float8_e4m3fn" ~bits:8 ~greatest:448.
    (Nx.Dtype.of_float Float8_e4m3fn)

let () =
  Check.test "bad input is named" @@ fun () ->
  let fails expected saying (status, text) =
    Check.int ~expected status;
    Check.that text (Check.contains text saying)
  in
  let broken = Nx.Any (Nx.full Float32 [| 1; 32 |] nan) in
  fails 1 "model.safetensors" (run None []);
  fails 1 "no float matrix" (run (Some (List.tl checkpoint)) []);
  fails 1 "\"w\" has a NaN" (run (Some [ ("w", broken) ]) []);
  fails 2 "int3" (run (Some checkpoint) [ "--dtype"; "int3" ])

let () = Check.run ()
