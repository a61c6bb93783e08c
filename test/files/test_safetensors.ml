open Check
open Fixtures
module Safetensors = Nx.Safetensors

let with_file = System.with_file
let lacking = [ "int4"; "uint4"; "bit"; "complex128" ]

let is_bad saying contents =
  with_file contents @@ fun path ->
  let load mode () = Safetensors.load ~mode path in
  List.iter (fun mode -> bad_file ~saying:(path :: saying) (load mode)) modes

let () =
  test "every dtype and layout comes back, in every mode" @@ fun () ->
  with_file "" @@ fun path ->
  Sample.repeat 5 @@ fun random ->
  let named (Nx.Dtype.Any d as any) = (Nx.Dtype.name d, sample random any) in
  let tensors = List.map named (List.rev (dtypes_but lacking)) in
  Safetensors.save path tensors;
  let same (expected, a) (name, b) =
    string ~expected name;
    same_array a b
  in
  let check mode = List.iter2 same tensors (Safetensors.load ~mode path) in
  List.iter check modes

let () =
  test "misaligned tensors load in every mode" @@ fun () ->
  let entries = [ tensor "a" "U8" "1" 0 1; tensor "b" "F32" "2" 1 9 ] in
  for padding = 0 to 7 do
    let text = header entries ^ String.make padding ' ' in
    with_file (safetensors text "\001\000\000\xC0\x3F\000\000\000\xC0")
    @@ fun path ->
    modes
    |> List.iter @@ fun mode ->
       let (Any b as any) = List.assoc "b" (Safetensors.load ~mode path) in
       floats ~expected:[| 1.5; -2. |] (elements Float32 any);
       if Nx.Device.equal (Nx.device b) Nx.Device.host then
         that "aligned" (Nativeint.rem (Nx.Buffer.address (Nx.buffer b)) 4n = 0n)
  done

let () =
  test "data goes widest first, with no gaps" @@ fun () ->
  with_file "" @@ fun path ->
  Safetensors.save path
    [
      ("a", Any (Nx.zeros Uint8 [| 3 |]));
      ("b", Any (Nx.zeros Float64 [| 1 |]));
    ];
  let written = System.read path in
  that written (contains written (tensor "a" "U8" "3" 8 11));
  that written (contains written (tensor "b" "F64" "1" 0 8))

let () =
  test "saving over a mapped file, and freeing one tensor" @@ fun () ->
  with_file "" @@ fun path ->
  let a = Nx.Any (Sample.iota Int16 [| 2; 2 |]) in
  Safetensors.save path [ ("a", a); ("b", a) ];
  let old = Safetensors.load ~mode:Map path in
  let mapped name = Nx.expect Int16 (List.assoc name old) in
  Nx.Buffer.free (Nx.buffer (mapped "b"));
  Safetensors.save path [ ("t", Any (Nx.transpose (mapped "a"))) ];
  ints ~expected:[| 0; 1; 2; 3 |] (Nx.to_array (mapped "a"));
  ints ~expected:[| 0; 2; 1; 3 |]
    (elements Int16 (List.assoc "t" (Safetensors.load path)))

let () =
  test "F4 fills whole bytes" @@ fun () ->
  with_file (safetensors (header [ tensor "q" "F4" "2,3" 0 3 ]) "\x10\x32\x54")
  @@ fun path ->
  floats ~expected:[| 0.; 0.5; 1.; 1.5; 2.; 3. |]
    (elements Float4_e2m1fn (List.assoc "q" (Safetensors.load path)));
  is_bad [ "\"q\""; "whole bytes" ]
    (safetensors (header [ tensor "q" "F4" "3" 0 2 ]) "..")

let () =
  test "what cannot be saved is refused before any write" @@ fun () ->
  with_file "old" @@ fun path ->
  let is_refused saying tensors =
    let made (name, Nx.Dtype.Any d, shape) =
      (name, Nx.Any (Nx.zeros d shape))
    in
    invalid ~saying (fun () -> Safetensors.save path (List.map made tensors));
    invalid ~saying (fun () ->
        Safetensors.write path tensors (fun _ -> fail "ran"))
  in
  let one name dtype = (name, Option.get (Nx.Dtype.of_name dtype), [| 3 |]) in
  List.iter (fun d -> is_refused [ "\"w\""; d; "cast" ] [ one "w" d ]) lacking;
  is_refused [ "\"w\""; "whole bytes" ] [ one "w" "float4_e2m1fn" ];
  is_refused [ "__metadata__" ] [ one "__metadata__" "int8" ];
  is_refused [ "two"; "\"w\"" ] [ one "w" "int8"; one "w" "int8" ];
  string ~expected:"old" (System.read path);
  int ~expected:1 (List.length (listing path))

let () =
  test "metadata" @@ fun () ->
  [ "{}"; "null" ]
  |> List.iter (fun empty ->
         with_file (safetensors (header [ {|"__metadata__":|} ^ empty ]) "")
         @@ fun path -> that empty (Safetensors.metadata path = []));
  with_file "" @@ fun path ->
  let metadata = [ ("z", "\"quoted\"\n"); ("é", "") ] in
  Safetensors.save ~metadata path [];
  that "it comes back" (Safetensors.metadata path = metadata);
  int ~expected:0 (List.length (Safetensors.load ~mode:Map path))

let () =
  test "malformed files" @@ fun () ->
  let file entries data = safetensors (header entries) data in
  is_bad [ "truncated" ] "abc";
  is_bad [ "not a safetensors file" ] "Some text, and no tensor.";
  is_bad [ "truncated" ] (little_endian 8 99_000_000 ^ "{}");
  is_bad [ "invalid" ] (safetensors (String.make 100_000 '[') "");
  is_bad [ "\"s\""; "F8_E8M0" ] (file [ tensor "s" "F8_E8M0" "1" 0 1 ] ".");
  is_bad [ "\"s\""; "F6_E2M3" ] (file [ tensor "s" "F6_E2M3" "4" 0 3 ] "...");
  is_bad [ "truncated"; "\"a\"" ]
    (file [ tensor "a" "U8" "1000000000000" 0 1_000_000_000_000 ] ".");
  is_bad [ "\"a\""; "takes 4" ] (file [ tensor "a" "F32" "1" 0 1 ] ".");
  is_bad [ "offsets" ]
    (file [ tensor "a" "U8" "2" 0 2; tensor "b" "U8" "1" 1 2 ] "..");
  is_bad [ "two" ]
    (file [ tensor "a" "U8" "1" 0 1; tensor "a" "U8" "1" 1 2 ] "..");
  sys_error ~saying:[ "absent" ] (fun () -> Safetensors.load "absent")

let () = run ()
