(* The door, claims, pending work and memory, for arrays on the device. *)

module Nx = Nx_array
module Ops = Nx.Ops

let device = Target.device
let counting n = Sample.iota Int32 [| n |]
let doubled a = Ops.add a a
let test name f = Target.always name (fun _ -> f (Twin.up (counting 1000)))
let exact n = Nx.to_device device (counting n)

let claims () =
  test "an exclusive claim keeps others out" (fun a ->
      Nx.Claim.shared [ a.buffer ] (fun () ->
          Check.that "refused" (Nx.Claim.exclusive a.buffer ignore = None));
      Nx.Buffer.wait a.buffer Read_write;
      let result =
        Nx.Claim.exclusive a.buffer @@ fun lent ->
        Check.refused Held_exclusive (fun () -> doubled a);
        Twin.down (doubled (Nx.v Int32 a.layout lent))
      in
      Twin.same ~expected:(doubled (counting 1000)) (Option.get result));
  test "donation kills the earlier array" (fun a ->
      Nx.Buffer.wait a.buffer Read_write;
      let heir = Option.get (Nx.donate ~why:"given away" a) in
      Check.refused ~saying:[ "given away" ] Dead_buffer (fun () -> doubled a);
      Twin.fresh ~expected:(counting 1000) heir);
  (* The simulated GPU runs a command only once something waits for it. *)
  if Target.kind = "cuda" then
    test "a kernel that has ended by itself holds no donation up" (fun a ->
        let result = doubled a in
        Unix.sleepf 1.;
        Check.that "it is given" (Nx.donate ~why:"" result <> None));
  test "free leaves pending work its bytes" (fun a ->
      let result = doubled a in
      Nx.Buffer.free a.buffer;
      ignore (Nx.full ~device Int32 [| 1000 |] 7l);
      Check.refused Dead_buffer (fun () -> doubled a);
      Twin.fresh ~expected:(doubled (counting 1000)) result);
  test "a tidy frees what pending kernels still read" (fun a ->
      let temporary = ref a in
      let result =
        Nx.tidy (fun () ->
            temporary := doubled a;
            doubled !temporary)
      in
      ignore (Nx.full ~device Int32 [| 1000 |] 7l);
      Check.refused Dead_buffer (fun () -> doubled !temporary);
      Twin.fresh ~expected:(doubled (doubled (counting 1000))) result);
  test "the door refuses bad outputs" (fun a ->
      let part start = Nx.slice ~axis:0 ~start ~stop:(start + 500) a in
      let into out () = Ops.neg ~out (part 0) in
      Check.refused Overlapping (into (part 1));
      Check.refused Shape_mismatch (into (exact 3));
      Check.refused Repeated_elements (into (Nx.broadcast [| 500 |] (exact 1)));
      let out = exact 500 in
      Check.refused Read_only
        (into (Nx.v Int32 out.layout (Nx.Buffer.read_only out.buffer)));
      Twin.same ~expected:(counting 1000) a;
      Twin.same ~expected:(Ops.neg (counting 500)) (into (part 500) ()));
  test "an arena's arrays are on its device, and die with it" (fun a ->
      let escaped =
        Nx.Arena.with_ ~device ~bytes:8192 @@ fun arena ->
        let make () = Nx.Arena.create arena Int32 [| 1000 |] in
        let first = Ops.add ~out:(make ()) a a in
        let second = Ops.neg ~out:(make ()) a in
        Twin.fresh ~expected:(doubled (counting 1000)) first;
        Twin.fresh ~expected:(Ops.neg (counting 1000)) second;
        Check.that "full"
          (match make () with _ -> false | exception Nx.Arena.Full _ -> true);
        first
      in
      Check.refused Dead_buffer (fun () -> doubled escaped))

let work () =
  test "a host kernel waits for a download" (fun _ ->
      let n = 3_000_000 in
      let a = Nx.zeros ~device Int32 [| n |] and dst = Nx.zeros Int32 [| n |] in
      let one = Nx.full ~device Int32 [| n |] 1l in
      for round = 1 to 20 do
        ignore (Ops.add ~out:a a one);
        Nx.transfer_async ~src:a ~dst;
        Check.int ~expected:round (Int32.to_int (Nx.get (Ops.min dst) [||]))
      done);
  test "a kernel and Buffer.wait follow a Work" (fun a ->
      let work = Nx.Work.start ~written:[ Any a ] ~read:[] in
      let worker =
        Domain.spawn @@ fun () ->
        Unix.sleepf 0.05;
        Ops.fill (Nx.Work.view work a) 21l;
        Nx.Work.finish work
      in
      let result = doubled a in
      Nx.Buffer.wait result.buffer Read;
      Twin.fresh ~expected:(Nx.full Int32 [| 1000 |] 42l) result;
      Domain.join worker);
  test "failed work is Lost" (fun a ->
      Nx.Work.fail (Nx.Work.start ~written:[ Any a ] ~read:[]) "unplugged";
      Check.lost ~saying:[ "unplugged" ] (fun () -> doubled a);
      Check.lost ~saying:[ "unplugged" ] (fun () ->
          Nx.Buffer.wait a.buffer Read))

let streams () =
  let chunk_bytes = 40_000 and rows () = Sample.iota Int32 [| 1001; 130 |] in
  test "Stream.map works on the device" (fun _ ->
      let src = Nx.transpose (rows ()) in
      let dst = Nx.zeros Float64 (Nx.shape src) in
      Nx.Stream.map ~chunk_bytes ~device ~src ~dst (fun ~first:_ ~src ~dst ->
          Twin.is_on device src;
          ignore (Ops.cast ~out:dst Float64 src));
      Twin.same ~expected:(Ops.cast Float64 src) dst);
  test "Stream.update writes a file back" (fun _ ->
      Copies.at File (rows ()) @@ fun a ->
      Nx.Stream.update ~chunk_bytes ~team:2 ~device a (fun ~first:_ chunk ->
          ignore (Ops.add ~out:chunk chunk chunk));
      Twin.same ~expected:(doubled (rows ())) a)

let off_the_host () =
  Target.on_gpu "get and set are Off_host" (fun _ ->
      Check.refused Off_host (fun () -> Nx.get (exact 3) [| 0 |]);
      Check.refused Off_host (fun () -> Nx.set (exact 3) [| 0 |] 1l));
  Target.on_gpu "mixed devices are named" (fun _ ->
      let here = counting 3 and there = exact 3 in
      List.iter
        (Check.invalid ~saying:[ "host"; Nx.Device.name device ])
        [
          (fun () -> Ops.add here there);
          (fun () -> Ops.neg ~out:here there);
          (fun () -> Ops.cast ~out:there Int32 here);
          (fun () -> Ops.concat ~axis:0 [ there; here ]);
          (fun () -> Ops.max ~out:(Nx.zeros Int32 [||]) there);
        ])

let memory () =
  if not Target.is_quick then
    test "an absurd size is Out_of_memory" (fun a ->
        (match Nx.create ~device Uint8 [| 1 lsl 50 |] with
        | _ -> Check.fail "a pebibyte was allocated"
        | exception Out_of_memory -> ());
        Twin.fresh ~expected:(doubled (counting 1000)) (doubled a));
  Target.on_gpu_unless_quick "dropped arrays go back" (fun _ ->
      for i = 1 to 200 do
        let a = Nx.full ~device Uint8 [| Target.large_bytes |] i in
        let last = Nx.to_device Nx.Device.host (Nx.index ~axis:0 (-1) a) in
        Check.int ~expected:i (Nx.get last [||])
      done)

let register () =
  List.iter (fun f -> f ()) [ claims; work; streams; off_the_host; memory ]
