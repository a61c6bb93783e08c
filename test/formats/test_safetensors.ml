open Check
open Fixtures
module Safetensors = Nx.Safetensors

let with_file = System.with_file
let lacking = [ "int4"; "uint4"; "bit"; "complex128" ]
let named dtype name tensors = Nx.expect dtype (List.assoc name tensors)
let values dtype name tensors = elements dtype (List.assoc name tensors)

let () =
  test "every dtype, layout and name comes back, in every mode" @@ fun () ->
  with_file "" @@ fun path ->
  let metadata = [ ("z", "1"); ("a", "\"}") ] in
  let same (expected, (Nx.Any a as saved)) (name, loaded) =
    string ~expected name;
    same_array saved loaded;
    that name (Nx.equal a (Nx.copy (Nx.expect a.dtype loaded)))
  in
  let comes_back tensors =
    Safetensors.save ~metadata path tensors;
    that "metadata" (Safetensors.metadata path = metadata);
    modes
    |> List.iter @@ fun mode ->
       let loaded = Safetensors.load ~mode path in
       List.iter2 same tensors loaded;
       Safetensors.save (path ^ "2") loaded;
       List.iter2 same tensors (Safetensors.load ~mode (path ^ "2"))
  in
  Sample.repeat 5 @@ fun random ->
  let one (Nx.Dtype.Any d as any) = (Nx.Dtype.name d, sample random any) in
  let tensors =
    ("\"\\\n\000 é", Nx.Any (Nx.zeros Float32 [| 0; 3 |]))
    :: ("", Any (Nx.full Int8 [||] 7))
    :: List.map one (dtypes_but lacking)
  in
  comes_back tensors;
  comes_back (List.rev tensors)

let () =
  test "data is widest first, in C order, with no gaps" @@ fun () ->
  with_file "" @@ fun path ->
  let writes a b entries data =
    Safetensors.save path [ ("a", Any a); ("b", Any b) ];
    let text = header entries in
    let padded = text ^ String.make (-String.length text land 7) ' ' in
    string ~expected:(safetensors padded data) (System.read path)
  in
  writes
    (Nx.transpose (Sample.iota Uint8 [| 2; 2 |]))
    (Nx.full Int16 [| 1 |] 258)
    [ tensor "a" "U8" "2,2" 2 6; tensor "b" "I16" "1" 0 2 ]
    "\002\001\000\002\001\003";
  writes (Nx.zeros Uint8 [| 3 |]) (Nx.zeros Float64 [| 1 |])
    [ tensor "a" "U8" "3" 8 11; tensor "b" "F64" "1" 0 8 ]
    (String.make 11 '\000')

let () =
  test "misaligned tensors load in every mode" @@ fun () ->
  for padding = 0 to 7 do
    let text = header [ tensor "u" "U8" "1" 0 1; tensor "f" "F32" "2" 1 9 ] in
    let data = "\007\000\000\xC0\x3F\000\000\000\xC0" in
    with_file (safetensors (text ^ String.make padding ' ') data) @@ fun path ->
    modes
    |> List.iter @@ fun mode ->
       let tensors = Safetensors.load ~mode path in
       let f = named Float32 "f" tensors in
       floats ~expected:[| 1.5; -2. |] (values Float32 "f" tensors);
       if Nx.Device.equal (Nx.device f) Nx.Device.host then
         that "aligned" (Nativeint.rem (Nx.Buffer.address f.buffer) 4n = 0n);
       Nx.Buffer.free f.buffer;
       ints ~expected:[| 7 |] (values Uint8 "u" tensors)
  done

let () =
  test "F4 is two to a byte, low bits first" @@ fun () ->
  let holds data expected =
    with_file (safetensors (header [ tensor "q" "F4" "2,3" 0 3 ]) data)
    @@ fun path ->
    floats ~expected (values Float4_e2m1fn "q" (Safetensors.load path))
  in
  holds "\x10\x32\x54" [| 0.; 0.5; 1.; 1.5; 2.; 3. |];
  holds "\x21\x43\x65" [| 0.5; 1.; 1.5; 2.; 3.; 4. |]

let () =
  test "which modes write, and where" @@ fun () ->
  with_file "" @@ fun path ->
  let ones = Nx.full Int8 [| 1 |] 1 in
  let after_writing mode =
    Safetensors.save path [ ("a", Any (Nx.zeros Int8 [| 1 |])) ];
    Nx.transfer ~src:ones ~dst:(named Int8 "a" (Safetensors.load ~mode path));
    (values Int8 "a" (Safetensors.load path)).(0)
  in
  ints ~expected:[| 0; 0; 1 |]
    (Array.map after_writing [| Copy; Map_private; Open_in_place |]);
  refused Read_only (fun () -> after_writing Map);
  refused Read_only (fun () -> after_writing Open)

let () =
  test "saving over the file that an array comes from" @@ fun () ->
  with_file "" @@ fun path ->
  modes
  |> List.iter @@ fun mode ->
     Safetensors.save path [ ("a", Any (Sample.iota Int16 [| 3 |])) ];
     let old = Safetensors.load ~mode path in
     Safetensors.save path
       [ ("a", Any (Nx.slice ~axis:0 ~step:(-1) (named Int16 "a" old))) ];
     ints ~expected:[| 0; 1; 2 |] (values Int16 "a" old);
     ints ~expected:[| 2; 1; 0 |]
       (values Int16 "a" (Safetensors.load path))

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
  test "a save follows a link, and keeps the permissions" @@ fun () ->
  with_file "old" @@ fun path ->
  Unix.chmod path 0o640;
  Unix.symlink path (path ^ ".link");
  Safetensors.save ~metadata:[ ("k", "v") ] (path ^ ".link") [];
  that "written" (Safetensors.metadata path = [ ("k", "v") ]);
  int ~expected:0o640 (Unix.stat path).st_perm;
  sys_error (fun () -> Safetensors.save (Filename.dirname path) [])

let () =
  test "a refused save or write leaves the old file, and no other" @@ fun () ->
  with_file "old" @@ fun path ->
  let good = Nx.zeros Int8 [| 2 |] in
  let save ?metadata tensors () =
    Safetensors.save ?metadata path (("good", Any good) :: tensors)
  in
  let made (name, Nx.Dtype.Any d, shape) = (name, Nx.Any (Nx.zeros d shape)) in
  let is_refused saying tensors =
    invalid ~saying (fun () -> Safetensors.save path (List.map made tensors));
    invalid ~saying (save (List.map made tensors));
    invalid ~saying (fun () ->
        Safetensors.write path tensors (fun _ -> fail "ran"))
  in
  let one ?(length = 3) name dtype =
    (name, Option.get (Nx.Dtype.of_name dtype), [| length |])
  in
  lacking
  |> List.iter (fun d ->
      is_refused [ "\"w\""; d; "cast" ] [ one "w" d ];
      is_refused [ "odd one"; d; "cast" ] [ one ~length:8 "odd one" d ]);
  is_refused [ "\"w\""; "whole bytes" ] [ one "w" "float4_e2m1fn" ];
  is_refused [ "__metadata__" ] [ one "__metadata__" "int8" ];
  is_refused [ "two"; "\"w\"" ] [ one "w" "int8"; one "w" "int8" ];
  invalid ~saying:[ "good" ] (save [ ("good", Any good) ]);
  invalid ~saying:[ "UTF-8" ] (save [ ("\xFF", Any good) ]);
  invalid ~saying:[ "UTF-8" ]
    (save ~metadata:[ ("k", "\xFF") ] [ ("b", Any good) ]);
  let failed = Nx.zeros Int8 [| 2 |] in
  Nx.Work.fail (Nx.Work.start ~written:[ Any failed ] ~read:[]) "fire";
  lost (save [ ("lost", Any failed) ]);
  sys_error ~saying:[ "absent" ] (fun () ->
      Safetensors.save (Filename.dirname path ^ "/absent/f") []);
  string ~expected:"old" (System.read path);
  int ~expected:1 (List.length (listing path));
  unclaimed good

let () =
  test "metadata that is empty, null, escaped or alone" @@ fun () ->
  [
    ("{}", []);
    ("null", []);
    ({|{"k":"v"}|}, [ ("k", "v") ]);
    ({|{"z":"\"quoted\"\n","é":""}|}, [ ("z", "\"quoted\"\n"); ("é", "") ]);
  ]
  |> List.iter @@ fun (json, metadata) ->
     with_file (safetensors (header [ {|"__metadata__":|} ^ json ]) "")
     @@ fun path ->
     Safetensors.save ~metadata (path ^ "2") [];
     [ path; path ^ "2" ]
     |> List.iter @@ fun path ->
        that json (Safetensors.metadata path = metadata);
        let has_no_tensor mode = List.is_empty (Safetensors.load ~mode path) in
        that "no tensor" (List.for_all has_no_tensor modes)

let is_bad saying contents =
  with_file contents @@ fun path ->
  let load mode () = Safetensors.load ~mode path in
  List.iter (fun mode -> bad_file ~saying:(path :: saying) (load mode)) modes;
  that "unchanged" (System.read path = contents)

let () =
  test "absent, truncated and foreign files" @@ fun () ->
  let valid = small_safetensors in
  sys_error ~saying:[ "absent" ] (fun () -> Safetensors.load "absent");
  with_file valid (fun path ->
      sys_error ~saying:[ path ] (fun () ->
          Safetensors.load (path ^ "-absent")));
  for length = 0 to String.length valid - 1 do
    is_bad [ "truncated" ] (String.sub valid 0 length)
  done;
  is_bad [ "truncated" ] "abc";
  is_bad [ "truncated" ] (little_endian 8 99_000_000 ^ "{}");
  is_bad [ "1 bytes" ] (valid ^ "!");
  [
    "Some text, and no tensor.";
    "\x93NUMPY\001\000v\000{'descr'";
    String.make 64 '\xFF';
  ]
  |> List.iter (is_bad [ "not a safetensors file" ])

let () =
  test "malformed headers" @@ fun () ->
  [ ""; "[]"; "{"; "{}x"; {|{"__metadata__":{"k":1}}|}; "{\"\xFF\":1}" ]
  |> List.iter (fun text -> is_bad [ "header" ] (safetensors text ""));
  is_bad [ "invalid" ] (safetensors (String.make 100_000 '[') "");
  is_bad [ "header" ]
    (safetensors ({|{"w":{"x":|} ^ String.make 1_000_000 '[') "");
  let of_entries saying size entries =
    let contents = safetensors (header entries) (String.make size 'x') in
    is_bad ("\"w\"" :: saying) contents
  in
  let v = tensor "v" and w = tensor "w" in
  of_entries [ "whole bytes" ] 2 [ w "F4" "3" 0 2 ];
  of_entries [ "F8_E4M3FNUZ" ] 1 [ w "F8_E4M3FNUZ" "1" 0 1 ];
  of_entries [ "F6_E2M3" ] 3 [ w "F6_E2M3" "4" 0 3 ];
  of_entries [ "Q7" ] 1 [ w "Q7" "1" 0 1 ];
  of_entries [ "8 bytes" ] 4 [ w "F32" "2" 0 4 ];
  of_entries [ "takes 4" ] 1 [ w "F32" "1" 0 1 ];
  of_entries [] 1 [ w "U8" "-1" 0 1 ];
  of_entries [ "too large" ] 0 [ w "U8" "4294967296,4294967296" 0 0 ];
  of_entries [ "truncated" ] 1 [ w "U8" "1000000000000" 0 1_000_000_000_000 ];
  of_entries [ "offsets" ] 2 [ w "U8" "1" 1 2 ];
  of_entries [ "offsets" ] 2 [ v "U8" "2" 0 2; w "U8" "1" 1 2 ];
  of_entries [ "offsets" ] 3 [ v "U8" "2" 0 2; w "U8" "2" 1 3 ];
  of_entries [ "two" ] 2 [ w "U8" "1" 0 1; w "U8" "1" 1 2 ]

let () = run ()
