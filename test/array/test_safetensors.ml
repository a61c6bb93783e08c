module Nx = Nx_array
module Dtype = Nx.Dtype
module Safetensors = Nx.Safetensors

let modes = Nx.[ Copy; Map; Map_private; Open; Open_in_place ]

let file header data =
  let length = Bytes.create 8 in
  Bytes.set_int64_le length 0 (Int64.of_int (String.length header));
  Bytes.to_string length ^ header ^ data

let entry name dtype shape first last =
  Printf.sprintf {|"%s":{"dtype":"%s","shape":[%s],"data_offsets":[%d,%d]}|}
    name dtype shape first last

let header entries = "{" ^ String.concat "," entries ^ "}"
let tensor dtype name tensors = Nx.expect dtype (List.assoc name tensors)
let values dtype name tensors =
  Nx.to_array (Nx.copy (tensor dtype name tensors))
let lacking = Dtype.[ Any Int4; Any Uint4; Any Bit; Any Complex128 ]

let () =
  Check.test "every dtype, layout and mode round-trips" @@ fun () ->
  System.with_file "" @@ fun path ->
  Sample.repeat 5 @@ fun random ->
  let sample (Dtype.Any dtype) =
    let shape = Array.append (Sample.shape ~axes:2 random) [| 2 |] in
    let a = Sample.array random dtype (Sample.layout random shape) in
    (Dtype.name dtype, Nx.Any a)
  in
  let saved =
    ("\"\\\n\000 é", Nx.Any (Nx.zeros Float32 [| 0; 3 |]))
    :: ("", Any (Nx.full Int8 [||] 7))
    :: List.map sample
         (List.filter (fun d -> not (List.mem d lacking)) Dtype.all)
  in
  let metadata = [ ("z", "1"); ("a", "\"}") ] in
  let same (name, Nx.Any a) (loaded_name, loaded) =
    Check.string ~expected:name loaded_name;
    Check.that name (Nx.equal a (Nx.copy (Nx.expect a.dtype loaded)))
  in
  Safetensors.save ~metadata path saved;
  Check.that "metadata" (Safetensors.metadata path = metadata);
  modes
  |> List.iter @@ fun mode ->
     Safetensors.save (path ^ "2") (Safetensors.load ~mode path);
     List.iter2 same saved (Safetensors.load ~mode (path ^ "2"))

let () =
  Check.test "data is widest first, in C order, with no gaps" @@ fun () ->
  System.with_file "" @@ fun path ->
  Safetensors.save path
    [
      ("a", Any (Nx.transpose (Sample.iota Uint8 [| 2; 2 |])));
      ("b", Any (Nx.full Int16 [| 1 |] 258));
    ];
  let text = header [ entry "a" "U8" "2,2" 2 6; entry "b" "I16" "1" 0 2 ] in
  let padded = text ^ String.make (-String.length text land 7) ' ' in
  Check.string ~expected:(file padded "\002\001\000\002\001\003")
    (System.read path)

let () =
  Check.test "misaligned tensors load in every mode" @@ fun () ->
  for padding = 0 to 7 do
    let text = header [ entry "u" "U8" "1" 0 1; entry "f" "F32" "2" 1 9 ] in
    let data = "\007\000\000\xC0\x3F\000\000\000\xC0" in
    System.with_file (file (text ^ String.make padding ' ') data) @@ fun path ->
    modes
    |> List.iter @@ fun mode ->
       let tensors = Safetensors.load ~mode path in
       let f = tensor Float32 "f" tensors in
       Check.floats ~expected:[| 1.5; -2. |] (values Float32 "f" tensors);
       if Nx.Device.equal (Nx.device f) Nx.Device.host then
         Check.that "aligned"
           (Nativeint.rem (Nx.Buffer.address f.buffer) 4n = 0n);
       Nx.Buffer.free f.buffer;
       Check.ints ~expected:[| 7 |] (values Uint8 "u" tensors)
  done

let () =
  Check.test "which modes write, and where" @@ fun () ->
  System.with_file "" @@ fun path ->
  let ones = Nx.full Int8 [| 1 |] 1 in
  let after_writing mode =
    Safetensors.save path [ ("a", Any (Nx.zeros Int8 [| 1 |])) ];
    Nx.transfer ~src:ones ~dst:(tensor Int8 "a" (Safetensors.load ~mode path));
    (values Int8 "a" (Safetensors.load path)).(0)
  in
  Check.ints ~expected:[| 0; 0; 1 |]
    (Array.map after_writing [| Copy; Map_private; Open_in_place |]);
  Check.refused Read_only (fun () -> after_writing Map);
  Check.refused Read_only (fun () -> after_writing Open)

let () =
  Check.test "saving over the file that an array comes from" @@ fun () ->
  System.with_file "" @@ fun path ->
  modes
  |> List.iter @@ fun mode ->
     Safetensors.save path [ ("a", Any (Sample.iota Int16 [| 3 |])) ];
     let old = Safetensors.load ~mode path in
     Safetensors.save path
       [ ("a", Any (Nx.slice ~axis:0 ~step:(-1) (tensor Int16 "a" old))) ];
     Check.ints ~expected:[| 0; 1; 2 |] (values Int16 "a" old);
     Check.ints ~expected:[| 2; 1; 0 |]
       (values Int16 "a" (Safetensors.load path))

let () =
  Check.test "a save follows a link, and keeps the permissions" @@ fun () ->
  System.with_file "old" @@ fun path ->
  Unix.chmod path 0o640;
  Unix.symlink path (path ^ ".link");
  Safetensors.save ~metadata:[ ("k", "v") ] (path ^ ".link") [];
  Check.that "written" (Safetensors.metadata path = [ ("k", "v") ]);
  Check.int ~expected:0o640 (Unix.stat path).st_perm;
  Check.sys_error (fun () -> Safetensors.save (Filename.dirname path) [])

let () =
  Check.test "a refused save leaves the old file, and no other" @@ fun () ->
  System.with_file "old" @@ fun path ->
  let good = Nx.zeros Int8 [| 2 |] in
  let save ?metadata name a () =
    Safetensors.save ?metadata path [ ("good", Any good); (name, Any a) ]
  in
  lacking
  |> List.iter (fun (Dtype.Any dtype) ->
      Check.invalid
        ~saying:[ "odd one"; Dtype.name dtype; "cast" ]
        (save "odd one" (Nx.zeros dtype [| 8 |])));
  Check.invalid ~saying:[ "f4" ] (save "f4" (Nx.zeros Float4_e2m1fn [| 3 |]));
  Check.invalid ~saying:[ "__metadata__" ] (save "__metadata__" good);
  Check.invalid ~saying:[ "good" ] (save "good" good);
  Check.invalid ~saying:[ "UTF-8" ] (save "\xFF" good);
  Check.invalid ~saying:[ "UTF-8" ] (save ~metadata:[ ("k", "\xFF") ] "b" good);
  let lost = Nx.zeros Int8 [| 2 |] in
  Nx.Work.fail (Nx.Work.start ~written:[ Any lost ] ~read:[]) "fire";
  Check.lost (save "lost" lost);
  let folder = Filename.dirname path in
  Check.sys_error ~saying:[ "absent" ] (fun () ->
      Safetensors.save (folder ^ "/absent/f") []);
  Check.string ~expected:"old" (System.read path);
  Check.int ~expected:1 (Array.length (Sys.readdir folder));
  Check.int ~expected:0 (Probe.claims good.buffer)

let () =
  Check.test "metadata that is empty, null or alone" @@ fun () ->
  [ ("{}", []); ("null", []); ({|{"k":"v"}|}, [ ("k", "v") ]) ]
  |> List.iter @@ fun (json, metadata) ->
     System.with_file (file (header [ {|"__metadata__":|} ^ json ]) "")
     @@ fun path ->
     Safetensors.save ~metadata (path ^ "2") [];
     [ path; path ^ "2" ]
     |> List.iter @@ fun path ->
        Check.that json (Safetensors.metadata path = metadata);
        let has_no_tensor mode = List.is_empty (Safetensors.load ~mode path) in
        Check.that "no tensor" (List.for_all has_no_tensor modes)

let is_bad saying contents =
  System.with_file contents @@ fun path ->
  modes
  |> List.iter (fun mode ->
      Check.bad_file ~saying:(path :: saying) (fun () ->
          Safetensors.load ~mode path));
  Check.that "unchanged" (System.read path = contents)

let valid = file (header [ entry "w" "F4" "2,3" 0 3 ]) "\x21\x43\x65"

let () =
  Check.test "malformed and foreign files" @@ fun () ->
  System.with_file valid (fun path ->
      Check.floats ~expected:[| 0.5; 1.; 1.5; 2.; 3.; 4. |]
        (values Float4_e2m1fn "w" (Safetensors.load path));
      Check.sys_error ~saying:[ path ] (fun () ->
          Safetensors.load (path ^ "-absent")));
  for length = 0 to String.length valid - 1 do
    is_bad [ "truncated" ] (String.sub valid 0 length)
  done;
  is_bad [ "1 bytes" ] (valid ^ "!");
  is_bad [ "not a safetensors file" ] "\x93NUMPY\001\000v\000{'descr'";
  is_bad [ "not a safetensors file" ] (String.make 64 '\xFF');
  [ ""; "[]"; "{"; "{}x"; {|{"__metadata__":{"k":1}}|}; "{\"\xFF\":1}" ]
  |> List.iter (fun text -> is_bad [ "header" ] (file text ""));
  is_bad [ "header" ] (file ({|{"w":{"x":|} ^ String.make 1_000_000 '[') "");
  let of_entries saying size entries =
    is_bad ("\"w\"" :: saying) (file (header entries) (String.make size 'x'))
  in
  of_entries [] 2 [ entry "w" "F4" "3" 0 2 ];
  of_entries [ "F8_E8M0" ] 1 [ entry "w" "F8_E8M0" "1" 0 1 ];
  of_entries [ "F6_E2M3" ] 3 [ entry "w" "F6_E2M3" "4" 0 3 ];
  of_entries [ "Q7" ] 1 [ entry "w" "Q7" "1" 0 1 ];
  of_entries [ "8 bytes" ] 4 [ entry "w" "F32" "2" 0 4 ];
  of_entries [] 1 [ entry "w" "U8" "-1" 0 1 ];
  of_entries [ "too large" ] 0 [ entry "w" "U8" "4294967296,4294967296" 0 0 ];
  of_entries [ "offsets" ] 2 [ entry "w" "U8" "1" 1 2 ];
  of_entries [ "offsets" ] 3 [ entry "v" "U8" "2" 0 2; entry "w" "U8" "2" 1 3 ];
  of_entries [ "two" ] 2 [ entry "w" "U8" "1" 0 1; entry "w" "U8" "1" 1 2 ]

let () =
  Check.test "a changed byte loads or is Bad_file" @@ fun () ->
  Sample.repeat 500 @@ fun random ->
  let bytes = Bytes.of_string valid and pick = Random.State.int random in
  Bytes.set bytes (pick (Bytes.length bytes)) {|0189-,:"[]{}Ue |}.[pick 15];
  System.with_file (Bytes.to_string bytes) @@ fun path ->
  match Safetensors.load ~mode:Map path with
  | [ (_, Any a) ] ->
      Check.int ~expected:3 (Nx.Buffer.length (Nx.copy a).buffer)
  | _ -> Check.fail "not one tensor"
  | exception Nx.Bad_file _ -> ()

let () = Check.run ()
