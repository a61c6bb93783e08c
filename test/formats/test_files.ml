(* Mapped files, and opened files as memory off the host. *)

module Nx = Nx_array
module Buffer = Nx.Buffer

let on = Arrays.bytes_of
let opened path = on (Buffer.open_file ~access:Read_write path)
let part start stop = Nx.slice ~axis:0 ~start ~stop

let () =
  Check.test "a mapped file is host memory" @@ fun () ->
  System.with_file "abc" @@ fun path ->
  let frozen = on (Buffer.map_file path) in
  Check.that "host" (Nx.Device.equal Nx.Device.host (Nx.device frozen));
  Check.refused Read_only (fun () -> Nx.set frozen [| 0 |] 0);
  let a = on (Buffer.map_file ~access:Read_write path) in
  Nx.set a [| 1 |] (Char.code 'X');
  Buffer.free a.buffer;
  Check.string ~expected:"aXc" (System.read path);
  Sys.remove path;
  Check.string ~expected:"aXc" (Buffer.to_string frozen.buffer)

let () =
  Check.test "an opened file computes and allocates nothing" @@ fun () ->
  System.with_file "abc" @@ fun path ->
  let a = opened path in
  let device = Nx.device a in
  Check.string ~expected:("file:" ^ path) (Nx.Device.name device);
  Check.refused Off_host (fun () -> Nx.get a [| 0 |]);
  Check.refused Off_host (fun () -> Nx.set a [| 0 |] 0);
  Check.refused Off_host (fun () -> Nx.Ops.fill a 0);
  Check.refused Off_host (fun () -> Nx.Ops.cast Int8 a);
  Check.refused Off_host (fun () -> Nx.equal a a);
  Check.invalid (fun () -> Nx.create ~device Int8 [| 1 |]);
  Check.invalid (fun () -> Nx.to_device device (Nx.copy a));
  Check.refused Read_only (fun () ->
      Nx.transfer ~src:(Nx.copy a) ~dst:(on (Buffer.open_file path)));
  Check.that "door admits it"
    (Nx.door ~written:[ Any a ] ~read:[] ignore = Done);
  Check.string ~expected:"abc" (Buffer.to_string a.buffer)

let () =
  Check.test "what is not a regular file" @@ fun () ->
  System.with_file "" @@ fun empty ->
  let folder = Filename.dirname empty in
  let fifo = Filename.concat folder "fifo" in
  Unix.mkfifo fifo 0o600;
  [ (fun path -> Buffer.map_file path); (fun path -> Buffer.open_file path) ]
  |> List.iter @@ fun get ->
     Check.string ~expected:"" (Buffer.to_string (get empty));
     Check.sys_error (fun () -> get (empty ^ "\000more"));
     [ folder; fifo; Filename.concat folder "absent" ]
     |> List.iter (fun path ->
         Check.sys_error ~saying:[ path ] (fun () -> get path))

let () =
  Check.test "ranges of one file overlap, however they were reached"
  @@ fun () ->
  System.with_file "abcdef" @@ fun path ->
  Unix.link path (path ^ ".link");
  let a = opened path and linked = opened (path ^ ".link") in
  let mapped = on (Buffer.map_file path) in
  Check.that "overlaps" (Buffer.overlaps a.buffer mapped.buffer);
  [ linked; mapped ]
  |> List.iter (fun other ->
      Check.refused Overlapping (fun () ->
          Nx.transfer ~src:(part 1 4 other) ~dst:(part 0 3 a));
      Nx.transfer ~src:other ~dst:a;
      Nx.transfer ~src:(part 3 6 other) ~dst:(part 0 3 a));
  Check.string ~expected:"defdef" (System.read path);
  let work = Nx.Work.start ~written:[ Any (part 0 3 a) ] ~read:[] in
  ignore (Nx.copy (part 3 6 linked));
  System.interrupted (fun () -> ignore (Nx.get mapped [| 0 |]));
  Nx.Work.finish work

let () =
  Check.test "an opened file that shrinks is a loss, not a crash" @@ fun () ->
  System.with_file "abcdef" @@ fun path ->
  let a = opened path in
  Unix.truncate path 2;
  Check.lost ~saying:[ path ] (fun () -> Nx.copy a);
  Check.lost ~saying:[ path ] (fun () ->
      Nx.transfer ~src:(Nx.zeros Uint8 [| 6 |]) ~dst:a);
  Check.string ~expected:"ab" (System.read path);
  Check.unclaimed a

let () =
  Check.test "files that were dropped are closed" @@ fun () ->
  System.with_file "abc" @@ fun path ->
  for _ = 1 to 25_000 do
    Check.int ~expected:3 (Buffer.length (Buffer.open_file path))
  done

let () = Check.run ()
