open Check
open Fixtures

(* Registers a test for each format, on a path that holds "old". [write] fills a
   file of four int16, and [read] loads them. *)
let for_each_format name body =
  let only arrays = Nx.expect Int16 (List.assoc "a" arrays) in
  let register format write read =
    test (format ^ ": " ^ name) @@ fun () ->
    System.with_file "old" @@ fun path ->
    body path ~write:(write path) ~read:(fun () -> Nx.to_array (read path))
  in
  register "npy"
    (fun path -> Nx.Npy.write path Int16 [| 4 |])
    (fun path -> Nx.expect Int16 (Nx.Npy.load path));
  register "safetensors"
    (fun path f ->
      Nx.Safetensors.write path
        [ ("narrow", Any Uint8, [| 3 |]); ("a", Any Int16, [| 4 |]) ]
        (fun arrays ->
          that "in order" (List.map fst arrays = [ "narrow"; "a" ]);
          f (only arrays)))
    (fun path -> only (Nx.Safetensors.load path))

let () =
  for_each_format "the file appears at the end, and its array dies"
  @@ fun path ~write ~read ->
  let kept = ref None in
  write (fun a ->
      Nx.transfer ~src:(Nx.full Int16 [| 2 |] 7)
        ~dst:(Nx.slice ~axis:0 ~step:2 a);
      string ~expected:"old" (System.read path);
      kept := Nx.donate ~why:"kept" a);
  ints ~expected:[| 7; 0; 7; 0 |] (read ());
  refused Dead_buffer (fun () -> Nx.copy (Option.get !kept));
  int ~expected:1 (List.length (listing path))

let () =
  for_each_format "pending writes are waited for" @@ fun _ ~write ~read ->
  let src = Sample.iota Int16 [| 4 |] in
  let work = Nx.Work.start ~written:[ Any src ] ~read:[] in
  write (fun dst ->
      Nx.transfer_async ~src ~dst;
      let finish () =
        Unix.sleepf 0.05;
        Nx.Work.finish work
      in
      ignore (Thread.create finish ()));
  ints ~expected:[| 0; 1; 2; 3 |] (read ())

let () =
  for_each_format "an exception leaves the old file"
  @@ fun path ~write ~read:_ ->
  failure (fun () -> write (fun _ -> failwith "stop"));
  is_untouched path

let () =
  for_each_format "lost data is not committed" @@ fun path ~write ~read:_ ->
  lost ~saying:[ ".write"; "the device broke" ] (fun () ->
      write (fun a ->
          let work = Nx.Work.start ~written:[ Any a ] ~read:[] in
          Nx.Work.fail work "the device broke";
          Nx.Buffer.free (Nx.buffer a)));
  is_untouched path

let () =
  for_each_format "a writer that is killed leaves the old file"
  @@ fun path ~write ~read:_ ->
  let status, _ =
    System.in_child (fun () ->
        write (fun dst ->
            Nx.transfer ~src:(Sample.iota Int16 [| 4 |]) ~dst;
            Unix.kill (Unix.getpid ()) Sys.sigkill))
  in
  that "killed" (status = WSIGNALED Sys.sigkill);
  string ~expected:"old" (System.read path)

let () =
  test "a source that fails half way leaves the old file" @@ fun () ->
  System.with_file (String.make 100 'x') @@ fun source ->
  let buffer = Nx.Buffer.open_file source in
  let a = Nx.v Uint8 (Nx.Layout.contiguous [| 100 |]) buffer in
  Unix.truncate source 50;
  System.with_file "old" @@ fun path ->
  let fails = sys_error ~saying:[ source; "cut short" ] in
  fails (fun () -> Nx.Npy.save path a);
  fails (fun () -> Nx.Npy.save_npz path [ ("a", Any a) ]);
  fails (fun () -> Nx.Safetensors.save path [ ("a", Any a) ]);
  is_untouched path

let () =
  test "a file may be streamed onto its own path" @@ fun () ->
  System.with_file "" @@ fun path ->
  Nx.Npy.save path (Sample.iota Int16 [| 7 |]);
  let src = Nx.expect Int16 (Nx.Npy.load ~mode:Open path) in
  Nx.Npy.write path Uint4 [| 7 |] (fun dst ->
      Nx.Stream.map ~chunk_bytes:6 ~src ~dst (fun ~first:_ ~src ~dst ->
          ignore (Nx.Ops.cast ~out:dst Uint4 src)));
  ints ~expected:(Array.init 7 Fun.id)
    (elements Uint4 (Nx.Npy.load ~dtype:(Any Uint4) path))

let () = run ()
