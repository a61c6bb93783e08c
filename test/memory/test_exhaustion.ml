(* Run with 900 MB of address space. An abort fails the whole suite. *)

module Nx = Nx_array

let mib = 1 lsl 20

let runs_out name f =
  match f () with
  | _ -> Check.fail "%s found the memory" name
  | exception Out_of_memory -> ()

(* Runs [f] when all but about [spare] bytes are taken, and then frees them. *)
let with_only spare f =
  System.collect ();
  let last = Nx.Buffer.create spare and taken = ref [] in
  runs_out "taking it all" (fun () ->
      for _ = 1 to 1000 do
        taken := Nx.Buffer.create ~align:1 (2 * mib) :: !taken
      done);
  Nx.Buffer.free last;
  Fun.protect f ~finally:(fun () -> List.iter Nx.Buffer.free !taken)

(* Tries [f] with each number of spare MiB, so that memory runs out at a
   different step each time. The first is too few. *)
let runs_out_or_works name spares f =
  let works () = Check.that (name ^ " is right") (f ()) in
  (* A child never gets back what was still to be freed when it was forked. *)
  System.collect ();
  System.passes_in_child works;
  spares
  |> List.iteri @@ fun k spare ->
     System.passes_in_child @@ fun () ->
     with_only (spare * mib) @@ fun () ->
     if k = 0 then runs_out name works
     else try works () with Out_of_memory -> ()

let () =
  Check.test "a result that is too large" @@ fun () ->
  let one = Nx.zeros Uint8 [| 1 |] and shape = [| 1024 * mib |] in
  let wide = Nx.broadcast shape one in
  runs_out "Buffer.create" (fun () -> Nx.Buffer.create max_int);
  runs_out "create" (fun () -> Nx.create Complex128 [| Nx.Layout.max_numel |]);
  runs_out "zeros" (fun () -> Nx.zeros Uint8 shape);
  runs_out "full" (fun () -> Nx.full Uint8 shape 1);
  runs_out "copy" (fun () -> Nx.copy wide);
  runs_out "to_array" (fun () -> Nx.to_array wide);
  runs_out "cast" (fun () -> Nx.Ops.cast Float32 wide);
  runs_out "add" (fun () -> Nx.Ops.add wide one);
  runs_out "concat" (fun () -> Nx.Ops.concat ~axis:0 [ wide; one ]);
  runs_out "sum" (fun () -> Nx.Ops.sum ~axes:[] Int32 wide);
  Check.unclaimed one

let () =
  Check.test "garbage is collected before giving up" @@ fun () ->
  System.collect ();
  let size = 350 * mib in
  let held = ref (Some (Nx.Buffer.create size)) in
  Gc.full_major ();
  runs_out "a second one" (fun () -> Nx.Buffer.create size);
  ignore (Sys.opaque_identity !held);
  held := None;
  Check.int ~expected:size (Nx.Buffer.length (Nx.Buffer.create size))

let () =
  Check.test "many small arrays, again and again" @@ fun () ->
  (* OCaml ends the process if a minor collection cannot grow its heap, so
     that is grown beforehand. *)
  let kept = Array.make 400_000 None and empty = Nx.Buffer.create 0 in
  let take length =
    Array.fill kept 0 (Array.length kept) None;
    System.collect ();
    runs_out "small arrays" (fun () ->
        Array.iteri
          (fun i _ -> kept.(i) <- Some (Nx.Buffer.create length))
          kept)
  in
  Array.iteri (fun i _ -> kept.(i) <- Some (Nx.Buffer.read_only empty)) kept;
  with_only (8 * mib) (fun () -> List.iter take [ 0; 8; 100; 1000; 50_000 ])

let () =
  Check.test "arguments too large to copy" @@ fun () ->
  let text = String.make (64 * mib) 'x' and shape = Array.make (8 * mib) 1 in
  let a = Nx.zeros Uint8 [| 1 |] and large = Nx.Buffer.create (128 * mib) in
  let work = Nx.Work.start ~written:[] ~read:[] in
  let refuses name f =
    runs_out name (fun () ->
        try ignore (f ()) with Invalid_argument _ -> raise Out_of_memory)
  in
  with_only mib @@ fun () ->
  runs_out "of_string" (fun () -> Nx.Buffer.of_string text);
  runs_out "to_string" (fun () -> Nx.Buffer.to_string large);
  Check.sys_error ~saying:[ "too long" ] (fun () -> Nx.Buffer.map_file text);
  runs_out "a tensor's name" (fun () ->
      Nx.Safetensors.save "unmade" [ (text, Any a) ]);
  let given = Nx.zeros Uint8 [| 1 |] in
  ignore (Nx.donate ~why:text given);
  Check.int ~expected:65_536
    (String.length (Option.get (Nx.Buffer.dead given.buffer)));
  Nx.Work.fail work text;
  refuses "zeros" (fun () -> Nx.zeros Uint8 shape);
  refuses "reshape" (fun () -> Nx.reshape shape a);
  refuses "permute" (fun () -> Nx.permute shape a);
  refuses "Move.shape" (fun () -> Nx.Move.shape (Broadcast shape) shape);
  Check.int ~expected:0 (Nx.get a [| 0 |])

let () =
  Check.test "too many operands" @@ fun () ->
  let a = Nx.zeros Uint8 [| 200_000 |] in
  let cell start = Nx.slice ~axis:0 ~start ~stop:(start + 1) a in
  let cells = List.init 200_000 cell in
  let written = List.map (fun cell -> Nx.Any cell) cells in
  let layouts = Array.of_list (List.map Nx.layout cells) in
  with_only mib (fun () ->
      runs_out "concat" (fun () -> Nx.Ops.concat ~axis:0 cells);
      runs_out "door" (fun () -> Nx.door ~written ~read:[] ignore));
  runs_out_or_works "coalesce" [ 1; 8; 16; 24; 32; 40; 48; 64 ] (fun () ->
      Array.length (Nx.Layout.coalesce layouts) = 200_000);
  runs_out_or_works "Work.start" [ 128; 144; 152; 160; 176; 200 ] (fun () ->
      Nx.Work.finish (Nx.Work.start ~written ~read:[]);
      true);
  Check.unclaimed a

let safetensors header size f =
  Check.with_folder @@ fun folder ->
  let path = Filename.concat folder "file" and length = Bytes.create 8 in
  Bytes.set_int64_le length 0 (Int64.of_int (String.length header));
  Out_channel.with_open_bin path (fun out ->
      output_bytes out length;
      output_string out header);
  Unix.truncate path (8 + String.length header + size);
  f path

let () =
  Check.test "a file that is too large" @@ fun () ->
  let size = 1024 * mib in
  let entry =
    Printf.sprintf {|"%d":{"dtype":"U8","shape":[%d],"data_offsets":[0,%d]}|}
  in
  safetensors ("{" ^ entry 0 size size ^ "}") size (fun path ->
      runs_out "load" (fun () -> Nx.Safetensors.load path);
      runs_out "load by mapping" (fun () -> Nx.Safetensors.load ~mode:Map path);
      let opened = Nx.Buffer.open_file path in
      runs_out "to_string" (fun () -> Nx.Buffer.to_string opened));
  let entries = String.concat "," (List.init 200_000 (fun k -> entry k 0 0)) in
  safetensors ("{" ^ entries ^ "}") 0 @@ fun path ->
  runs_out_or_works "a long header" [ 16; 40; 64; 90; 120; 150 ] (fun () ->
      List.length (Nx.Safetensors.load path) = 200_000)

let () =
  Check.test "an archive of many members" @@ fun () ->
  Check.with_folder @@ fun folder ->
  let path = Filename.concat folder "a.npz" and count = 70_000 in
  let a = Nx.Any (Nx.zeros Uint8 [| 1 |]) in
  let members = List.init count (fun k -> (string_of_int k, a)) in
  runs_out_or_works "saving" [ 1; 56; 64; 72; 90 ] (fun () ->
      Nx.Npy.save_npz path members;
      true);
  runs_out_or_works "loading" [ 1; 8; 16; 32; 48 ] (fun () ->
      List.length (Nx.Npy.load_npz path) = count)

let () =
  Check.test "a long string in a header" @@ fun () ->
  let long = String.make (40 * mib) 'a' and spares = [ 16; 56; 80; 130; 200 ] in
  safetensors ({|{"__metadata__":{"k":"|} ^ long ^ {|\n"}}|}) 0 (fun path ->
      runs_out_or_works "with an escape" spares (fun () ->
          Nx.Safetensors.metadata path = [ ("k", long ^ "\n") ]));
  [ ("", ""); ({|{"dtype":|}, "}"); ({|{"shape":[|}, "]}") ]
  |> List.iter @@ fun (before, after) ->
     safetensors (Printf.sprintf {|{"t":%s"%s"%s}|} before long after) 0
     @@ fun path ->
     runs_out_or_works "in the wrong place" spares (fun () ->
         match Nx.Safetensors.metadata path with
         | _ -> false
         | exception Nx.Bad_file { reason; _ } -> String.length reason < 1000)

let () =
  Check.test "work fails with no memory left" @@ fun () ->
  System.passes_in_child @@ fun () ->
  let arrays = List.init 200_000 (fun _ -> Nx.zeros Uint8 [| 1 |]) in
  let written = List.map (fun a -> Nx.Any a) arrays in
  let work = Nx.Work.start ~written ~read:[] in
  with_only mib (fun () -> Nx.Work.fail work "unplugged");
  let is_lost a =
    match Nx.get a [| 0 |] with _ -> false | exception Nx.Lost _ -> true
  in
  Check.that "all is lost" (List.for_all is_lost arrays)

let () =
  Check.test "a kernel runs when no thread can be started" @@ fun () ->
  let a = Nx.create Int16 [| 8 * mib |] in
  Nx.set_threads 64;
  with_only mib (fun () -> Nx.Ops.fill a 3);
  Nx.set_threads 1;
  Check.int ~expected:3 (Nx.get (Nx.Ops.min a) [||])

let () = Check.run ()
