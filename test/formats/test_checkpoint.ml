(* A checkpoint of one file. *)

module Nx = Nx_array
module Checkpoint = Nx.Checkpoint
open Fixtures

let strings = Check.equal (String.concat "; ")
let ramp dtype = Nx.Any (Nx.arange ~start:1 dtype 5)

let with_saved save arrays f =
  Check.with_folder @@ fun folder ->
  let path = Filename.concat folder "model" in
  save path arrays;
  f path

let with_tensors tensors =
  with_saved (Nx.Safetensors.save ?metadata:None) tensors

let () =
  Check.test "a tensor that cannot be read spoils no other" @@ fun () ->
  let entries =
    [
      {|"__metadata__":{"format":"pt"}|};
      tensor "fnuz" "F8_E4M3FNUZ" "2" 0 2;
      tensor "scales" "F8_E8M0" "3" 2 5;
      tensor "six" "F6_E2M3" "2,2" 5 8;
      tensor "future" "Q3_K" "" 8 9;
      tensor "short" "F32" "4" 9 10;
    ]
  in
  System.with_file (safetensors (header entries) "..\x7E\x7F\x82.....")
  @@ fun path ->
  modes
  |> List.iter @@ fun mode ->
     let c = Checkpoint.open_ ~mode path in
     strings (Checkpoint.names c)
       ~expected:[ "fnuz"; "scales"; "six"; "future"; "short" ];
     Check.that "metadata" (Checkpoint.metadata c = [ ("format", "pt") ]);
     Check.that "described"
       (Checkpoint.describe c "six" = ("F6_E2M3", [| 2; 2 |]));
     Check.floats ~expected:[| 0.5; 1.; 8. |]
       (elements Float8_e8m0fnu (Checkpoint.find c "scales"));
     Check.bad_file ~saying:[ "future"; "no dtype for Q3_K" ] (fun () ->
         Checkpoint.find c "future");
     Check.bad_file ~saying:[ "16 bytes" ] (fun () -> Checkpoint.find c "short")

let () =
  Check.test "every dtype, format and mode" @@ fun () ->
  Sample.repeat 3 @@ fun random ->
  let named (Nx.Dtype.Any d as dtype) =
    (Nx.Dtype.name d, sample random dtype)
  in
  let check save lacking modes =
    let arrays = List.map named (dtypes_but lacking) in
    with_saved save arrays @@ fun path ->
    modes
    |> List.iter @@ fun mode ->
       let c = Checkpoint.open_ ~mode path in
       strings ~expected:(List.map fst arrays) (Checkpoint.names c);
       arrays
       |> List.iter @@ fun (name, array) ->
          let (Any found) = Checkpoint.find c name in
          same_array array (Any found);
          Check.that "access follows the mode"
            (Nx.Buffer.access found.buffer = Read = (mode = Map || mode = Open))
  in
  check (Nx.Safetensors.save ?metadata:None)
    [ "int4"; "uint4"; "bit"; "complex128" ]
    modes;
  let npz_modes = Nx.[ Copy; Map; Map_private; Open ] in
  check (Nx.Npy.save_npz ~compress:false) [ "bit" ] npz_modes;
  check (Nx.Npy.save_npz ~compress:true) [ "bit" ] npz_modes

let () =
  Check.test "a missing name brings the nearest" @@ fun () ->
  let layer i = Printf.sprintf "layers.%d.q_proj.weight" i in
  let names = "bias" :: List.init 30 layer in
  with_tensors (List.map (fun name -> (name, ramp Int8)) names) @@ fun path ->
  let c = Checkpoint.open_ path in
  let suggests name nearest =
    let saying = [ path; name; Printf.sprintf "names are %S" nearest ] in
    Check.invalid ~saying (fun () -> Checkpoint.find c name);
    Check.invalid ~saying (fun () -> Checkpoint.describe c name)
  in
  suggests "layers.21.q_proj.wieght" (layer 21);
  suggests "model.layers.12.q_proj.weight" (layer 12);
  suggests "Bais" "bias"

let () =
  Check.test "get converts only where no value is mistaken" @@ fun () ->
  let named (Nx.Dtype.Any d) =
    (Nx.Dtype.name d, Nx.Any (Nx.full d [| 2 |] (Nx.Dtype.one d)))
  in
  with_saved (Nx.Npy.save_npz ~compress:false) (List.map named Nx.Dtype.all)
  @@ fun path ->
  let c = Checkpoint.open_ ~mode:Open path in
  let targets name =
    Nx.Dtype.all
    |> List.filter_map @@ fun (Nx.Dtype.Any d) ->
       match Checkpoint.get d c name with
       | a ->
           same_array (snd (named (Any d))) (Any a);
           Some (Nx.Dtype.name d)
       | exception Invalid_argument _ -> None
  in
  let gives name expected =
    Check.string ~expected (String.concat " " (targets name))
  in
  gives "bfloat16"
    "float64 float32 float16 bfloat16 float8_e4m3fn float8_e5m2 float4_e2m1fn \
     float8_e8m0fnu";
  gives "uint8"
    "float64 float32 float16 bfloat16 int64 uint64 int32 uint32 int16 uint16 \
     uint8";
  gives "int16" "float64 float32 int64 int32 int16";
  gives "int32" "float64 int64 int32";
  gives "int64" "int64";
  gives "bool" "bool";
  gives "complex64" "complex64";
  Check.invalid ~saying:[ "Checkpoint.get"; "find"; "bitcast" ] (fun () ->
      Checkpoint.get Float8_e8m0fnu c "uint8")

let () =
  Check.test "get places its result, and no tidy frees it" @@ fun () ->
  with_tensors [ ("w", ramp Bfloat16) ] @@ fun path ->
  let c = Checkpoint.open_ ~mode:Open path in
  let gpu = Probe.simulated_gpu ~bytes:(1 lsl 20) in
  let lands place ?device dtype =
    let a = Nx.tidy_all (fun () -> Checkpoint.get ?device dtype c "w") in
    Check.string ~expected:place (Nx.Device.name (Nx.device a));
    Check.floats ~expected:[| 1.; 2.; 3.; 4. |]
      (Nx.to_array (Nx.to_device Nx.Device.host a))
  in
  lands ("file:" ^ path) Bfloat16;
  lands "host" Float32;
  lands "host" ~device:Nx.Device.host Bfloat16;
  lands (Nx.Device.name gpu) ~device:gpu Bfloat16;
  lands (Nx.Device.name gpu) ~device:gpu Float32

let () =
  Check.test "each find is an array of its own" @@ fun () ->
  with_tensors [ ("w", ramp Int8) ] @@ fun path ->
  Nx.[ Copy; Map_private; Open_in_place ]
  |> List.iter @@ fun mode ->
     let c = Checkpoint.open_ ~mode path in
     let first = Checkpoint.get Int8 c "w" in
     Nx.transfer ~src:(Nx.zeros Int8 [| 4 |]) ~dst:first;
     let second = Checkpoint.find c "w" in
     Nx.Buffer.free first.buffer;
     Check.ints (elements Int8 second)
       ~expected:(if mode = Open_in_place then [| 0; 0; 0; 0 |] else
         [| 1; 2; 3; 4 |])

let () =
  Check.test "a file that has changed is noticed" @@ fun () ->
  let notices ?(modes = modes) change =
    modes
    |> List.iter @@ fun mode ->
       with_tensors [ ("w", ramp Int8) ] @@ fun path ->
       Unix.utimes path 1. 1.;
       let c = Checkpoint.open_ ~mode path in
       let before = Checkpoint.find c "w" in
       change path;
       Check.bad_file ~saying:[ "since it was opened" ] (fun () ->
           Checkpoint.find c "w");
       Check.that "described" (Checkpoint.describe c "w" = ("I8", [| 4 |]));
       ignore (Sys.opaque_identity before)
  in
  notices (fun path -> Nx.Safetensors.save path [ ("w", ramp Uint8) ]);
  notices (fun path -> Unix.truncate path 10);
  notices Sys.remove;
  notices ~modes:[ Copy; Map; Map_private; Open ] (fun path ->
      System.write path (System.read path))

let () =
  Check.test "a change of working folder is harmless" @@ fun () ->
  with_tensors [ ("w", ramp Int8) ] @@ fun path ->
  let home = Sys.getcwd () in
  Sys.chdir (Filename.dirname path);
  let c = Checkpoint.open_ (Filename.basename path) in
  Sys.chdir home;
  same_array (ramp Int8) (Checkpoint.find c "w")

let () =
  Check.test "what is no checkpoint says what it is" @@ fun () ->
  let is contents saying =
    System.with_file contents @@ fun path ->
    Check.bad_file ~saying:[ saying ] (fun () -> Checkpoint.open_ path)
  in
  is "" "truncated";
  is "version 1\noid sha256:00\nsize 5\n" "Git LFS";
  is (npy "'|u1'" "(1,)" "x") "Npy.load";
  Check.sys_error (fun () -> Checkpoint.open_ "absent");
  with_saved (Nx.Npy.save_npz ~compress:false) [] @@ fun path ->
  strings ~expected:[] (Checkpoint.names (Checkpoint.open_ path));
  Check.invalid ~saying:[ "checksum" ] (fun () ->
      Checkpoint.open_ ~mode:Open_in_place path)

let () = Check.run ()
