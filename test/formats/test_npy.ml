open Check
open Fixtures

let with_file = System.with_file

let in_modes modes contents f =
  with_file contents @@ fun path ->
  List.iter (fun mode -> f (Nx.Npy.load ~mode path)) modes

let is_bad saying contents =
  with_file contents @@ fun path ->
  let load mode () = Nx.Npy.load ~mode path in
  List.iter (fun mode -> bad_file ~saying:(path :: saying) (load mode)) modes

let () =
  test "every dtype and layout comes back, in every mode" @@ fun () ->
  with_file "" @@ fun path ->
  Sample.repeat 5 @@ fun random ->
  dtypes_but [ "bit" ]
  |> List.iter @@ fun dtype ->
     let (Nx.Any a as any) = sample random dtype in
     Nx.Npy.save path a;
     let load mode = Nx.Npy.load ~mode ~dtype path in
     List.iter (fun mode -> same_array any (load mode)) modes

let () =
  test "bits are saved as bools" @@ fun () ->
  with_file "" @@ fun path ->
  let bits = Array.init 11 (fun i -> i mod 3 = 0) in
  Nx.Npy.save path (Nx.of_array Bit [| 11 |] bits);
  that "the same" (elements Bool (Nx.Npy.load path) = bits)

let () =
  test "Fortran order is a strided view" @@ fun () ->
  in_modes modes
    (npy ~fortran:"True" "'|u1'" "(2, 3)" "\001\002\003\004\005\006")
  @@ fun (Any a as any) ->
  ints ~expected:[| 1; 2 |] (Nx.Layout.strides (Nx.layout a));
  ints ~expected:[| 1; 3; 5; 2; 4; 6 |] (elements Uint8 any)

let () =
  test "big-endian data is converted, unless in place" @@ fun () ->
  let converting = List.filter (( <> ) Nx.Open_in_place) modes in
  let shorts = npy "'>i2'" "(2,)" "\x01\x02\xFF\xFE" in
  in_modes converting shorts (fun a ->
      ints ~expected:[| 258; -2 |] (elements Int16 a));
  in_modes converting (npy "'>c8'" "(1,)" "\x3F\x80\000\000\x40\000\000\000")
    (fun a -> that "1+2i" (elements Complex64 a = [| { re = 1.; im = 2. } |]));
  invalid ~saying:[ "big-endian" ] (fun () ->
      in_modes [ Open_in_place ] shorts ignore)

let () =
  test "versions 1 to 3, rank 0, and Python 2's longs" @@ fun () ->
  for version = 1 to 3 do
    in_modes modes (npy ~version "'<i2'" "()" "\007\000")
    @@ fun (Any a as any) ->
    ints ~expected:[||] (Nx.shape a);
    ints ~expected:[| 7 |] (elements Int16 any)
  done;
  in_modes modes (npy "'|u1'" "(1L, 2L)" "\007\008") (fun a ->
      ints ~expected:[| 7; 8 |] (elements Uint8 a))

let () =
  test "a written header has its comma, and never <f1" @@ fun () ->
  with_file "" @@ fun path ->
  Nx.Npy.save path (Nx.zeros Float8_e5m2 [| 3 |]);
  let written = System.read path in
  that written (contains written "'<V1'" && contains written "(3,)");
  int ~expected:(128 + 3) (String.length written)

let () =
  test "raw bytes need ~dtype" @@ fun () ->
  let check descr data dtype expected =
    let contents = npy descr "(2,)" data in
    is_bad [ "~dtype" ] contents;
    with_file contents @@ fun path ->
    modes
    |> List.iter (fun mode ->
           that descr
             (elements dtype (Nx.Npy.load ~mode ~dtype:(Any dtype) path)
             = expected));
    invalid ~saying:[ "float32" ] (fun () ->
        Nx.Npy.load ~dtype:(Any Float32) path)
  in
  check "'<V2'" "\x80\x3F\x00\xC0" Bfloat16 [| 1.; -2. |];
  check "'<V1'" "\x38\xC0" Float8_e4m3fn [| 1.; -2. |];
  check "'<f1'" "\x3C\xC0" Float8_e5m2 [| 1.; -2. |];
  check "'<V1'" "\x0D\x07" Int4 [| -3; 7 |];
  with_file (npy "'<i2'" "()" "\007\000") @@ fun path ->
  invalid ~saying:[ "int16"; "bfloat16" ] (fun () ->
      Nx.Npy.load ~dtype:(Any Bfloat16) path)

let () =
  test "what each mode gives" @@ fun () ->
  with_file "" @@ fun path ->
  Nx.Npy.save path (Nx.zeros Int16 [| 1 |]);
  let store mode x =
    let dst = Nx.expect Int16 (Nx.Npy.load ~mode path) in
    let is_on_host = Nx.Device.equal (Nx.device dst) Nx.Device.host in
    that "its device" (is_on_host = (mode <> Open && mode <> Open_in_place));
    Nx.transfer ~src:(Nx.full Int16 [| 1 |] x) ~dst;
    elements Int16 (Nx.Npy.load path)
  in
  ints ~expected:[| 0 |] (store Copy 1);
  ints ~expected:[| 0 |] (store Map_private 2);
  refused Read_only (fun () -> store Map 3);
  refused Read_only (fun () -> store Open 4);
  ints ~expected:[| 5 |] (store Open_in_place 5)

let () =
  test "dtypes that we lack are named" @@ fun () ->
  is_bad [ "|O"; "unpickled" ] (npy "'|O'" "(1,)" "pickle..");
  is_bad [ "<U2"; "strings" ] (npy "'<U2'" "(1,)" "a\000\000\000b\000\000\000");
  is_bad [ "structured"; "'x'" ] (npy "[('x', '<i2')]" "(1,)" "..");
  is_bad [ "<f16" ] (npy "'<f16'" "(0,)" "")

let () =
  test "malformed files" @@ fun () ->
  is_bad [ "truncated" ] "";
  is_bad [ "not an npy file" ] "Some text, and no array.";
  is_bad [ "version 4.0" ] (npy ~version:4 "'|u1'" "()" ".");
  is_bad [ "truncated"; "8000000000000" ] (npy "'<f8'" "(1000000000000,)" "..");
  is_bad [ "-1" ] (npy "'|u1'" "(-1,)" ".");
  is_bad [ "2^53" ] (npy "'|u1'" "(4294967296, 4294967296)" "");
  is_bad [ "integer" ] (npy "'|u1'" "(99999999999999999999,)" "");
  is_bad [ "fortran_order" ] (npy ~fortran:"0" "'|u1'" "()" ".");
  is_bad [ "brackets" ] (npy_of_text (String.make 60_000 '(') "");
  is_bad [ "65535" ] ("\x93NUMPY\002\000" ^ little_endian 4 0xFFFF_FFFF);
  sys_error ~saying:[ "absent.npy" ] (fun () -> Nx.Npy.load "absent.npy");
  sys_error ~saying:[ "absent.npz" ] (fun () -> Nx.Npy.load_npz "absent.npz");
  with_file "Some text, and no archive at all." @@ fun path ->
  bad_file ~saying:[ path; "npz" ] (fun () -> Nx.Npy.load_npz path)

let () =
  test "an archive keeps every dtype, name and place" @@ fun () ->
  with_file "" @@ fun path ->
  let random = Random.State.make [| 0 |] in
  let named (Nx.Dtype.Any d as any) = (Nx.Dtype.name d, sample random any) in
  let large = Nx.transpose (Sample.iota Int32 [| 1500; 3; 500 |]) in
  let arrays =
    ("a/é.npy", Nx.Any (Nx.zeros Int8 [| 0; 3 |]))
    :: ("", Any (Nx.full Float32 [||] 1.5))
    :: List.map named (dtypes_but [ "bit" ])
  in
  let check compress =
    Nx.Npy.save_npz ~compress path (("large", Any large) :: arrays);
    let loaded = Nx.Npy.load_npz path in
    that "large" (Nx.equal large (Nx.expect Int32 (List.assoc "large" loaded)));
    List.iter2
      (fun (expected, a) (name, b) ->
        string ~expected name;
        same_array a b)
      arrays (List.tl loaded);
    (Unix.stat path).st_size
  in
  that "deflated" (check true < check false);
  Nx.Npy.save_npz path [];
  int ~expected:0 (List.length (Nx.Npy.load_npz path))

let () =
  test "an archive's names are checked before any write" @@ fun () ->
  with_file "old" @@ fun path ->
  let a = Nx.Any (Nx.zeros Int8 [| 1 |]) in
  let save names () = Nx.Npy.save_npz path (List.map (fun n -> (n, a)) names) in
  invalid ~saying:[ "two"; "\"x\"" ] (save [ "x"; "x" ]);
  invalid ~saying:[ "NUL" ] (save [ "x\000y" ]);
  invalid ~saying:[ "UTF-8" ] (save [ "\xFF" ]);
  invalid ~saying:[ "65000" ] (save [ String.make 65_001 'x' ]);
  string ~expected:"old" (System.read path);
  save [ String.make 65_000 'x' ] ();
  int ~expected:65_000 (String.length (fst (List.hd (Nx.Npy.load_npz path))))

let () = run ()
