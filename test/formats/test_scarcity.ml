(* Dropped arrays give their mappings, descriptors and private pages back. Run
   with at most 256 open files. *)

module Nx = Nx_array

let mib = 1 lsl 20
let lines path = In_channel.with_open_text path In_channel.input_lines

let with_npy size f =
  Check.with_folder @@ fun folder ->
  let path = Filename.concat folder "a.npy" in
  Nx.Npy.save path (Nx.zeros Uint8 [| size |]);
  f path

let mappings_of path =
  List.length
    (List.filter (String.ends_with ~suffix:path) (lines "/proc/self/maps"))

let most_mappings = int_of_string (List.hd (lines "/proc/sys/vm/max_map_count"))

let () =
  Check.test "descriptors are left for the program" @@ fun () ->
  with_npy 4 @@ fun path ->
  let recent = Array.make 20 None in
  for i = 1 to 3000 do
    recent.(i mod 20) <- Some (Nx.Npy.load ~mode:Open path);
    close_in (open_in path)
  done

let () =
  Check.test "a checkpoint of 500 shards holds none open" @@ fun () ->
  Check.with_folder @@ fun folder ->
  let shard i =
    let name = string_of_int i in
    Nx.Safetensors.save
      (Filename.concat folder name)
      [ (name, Any (Nx.scalar Int16 i)) ];
    Printf.sprintf "%S:%S" name name
  in
  System.write
    (Filename.concat folder "model.safetensors.index.json")
    (Printf.sprintf {|{"weight_map":%s}|}
      (Fixtures.header (List.init 500 shard)));
  Fixtures.modes
  |> List.iter @@ fun mode ->
     let checkpoint = Nx.Checkpoint.open_ ~mode folder in
     for i = 0 to 499 do
       let found = Nx.Checkpoint.find checkpoint (string_of_int i) in
       Check.ints ~expected:[| i |] (Fixtures.elements Int16 found)
     done

let () =
  Check.test "a shard's arrays share a mapping or a descriptor" @@ fun () ->
  with_npy 0 @@ fun path ->
  let one = Nx.Any (Nx.scalar Int8 1) in
  Nx.Safetensors.save path (List.init 1000 (fun i -> (string_of_int i, one)));
  Nx.[ Open; Map; Map_private ]
  |> List.iter @@ fun mode ->
     let checkpoint = Nx.Checkpoint.open_ ~mode path in
     let all = Nx.Checkpoint.(List.map (find checkpoint) (names checkpoint)) in
     Check.int ~expected:(if mode = Open then 0 else 1) (mappings_of path);
     List.iter (fun (Nx.Any a) -> Nx.Buffer.free a.buffer) all

let () =
  Check.test "private pages do not pile up" @@ fun () ->
  with_npy (64 * mib) @@ fun path ->
  for _ = 1 to 30 do
    Nx.set (Nx.expect Uint8 (Nx.Npy.load ~mode:Map_private path)) [| 0 |] 1;
    Check.that "few are mapped" (mappings_of path <= 5)
  done

let () =
  Check.test "loaded copies do not pile up" @@ fun () ->
  with_npy (8 * mib) @@ fun path ->
  let before = System.live_bytes () in
  for _ = 1 to 40 do
    ignore (Nx.Npy.load path);
    Check.that "few are held" (Probe.live_bytes () - before <= 80 * mib)
  done

let test_mappings () =
  Check.test "dropped mappings stay short of the limit" (fun () ->
      with_npy 4 @@ fun path ->
      let own_data = List.init 2_000_000 float in
      for _ = 1 to 16 do
        let batch = List.init 5000 (fun _ -> Nx.Npy.load ~mode:Map path) in
        Check.that "half are free" (mappings_of path < most_mappings / 2);
        ignore (Sys.opaque_identity batch)
      done;
      ignore (Sys.opaque_identity own_data));
  Check.test "too many live mappings are an exception" @@ fun () ->
  with_npy 4 @@ fun path ->
  Check.sys_error ~saying:[ "vm.max_map_count" ] (fun () ->
      List.init most_mappings (fun _ -> Nx.Buffer.map_file path));
  ignore (Nx.Buffer.map_file path)

let () =
  if most_mappings <= 65_536 then test_mappings ()
  else print_endline "skipped, since this system allows very many: mappings";
  Check.run ()
