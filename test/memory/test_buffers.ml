(* Buffers and their lives: claims, exclusive holds, donation and free. *)

module Nx = Nx_array
module Buffer = Nx.Buffer
module Claim = Nx.Claim

let iota () = Sample.iota Uint8 [| 4 |]
let on = Arrays.bytes_of
let is_free = Arrays.is_free

let () =
  Check.test "creating and viewing" @@ fun () ->
  [ 1; 64; 4096; 1 lsl 22 ]
  |> List.iter (fun align ->
      [ 1; 5000; 5 lsl 20 ]
      |> List.iter @@ fun n ->
         let address =
           Nativeint.to_int (Buffer.address (Buffer.create ~align n))
         in
         Check.int ~expected:0 (address mod align));
  Check.invalid ~saying:[ "negative" ] (fun () -> Buffer.create (-1));
  [ 0; 3; -8; 1 lsl 31 ]
  |> List.iter (fun align -> Check.invalid (fun () -> Buffer.create ~align 1));
  let b = Buffer.of_string "abc\000ef" in
  let part first length = Buffer.view b ~first ~length in
  Check.string ~expected:"\000e"
    (Buffer.to_string (Buffer.view (part 2 4) ~first:1 ~length:2));
  Check.string ~expected:"" (Buffer.to_string (part 6 0));
  [ (-1, 1); (0, -1); (3, 4); (max_int, max_int) ]
  |> List.iter (fun (first, n) ->
      Check.invalid ~saying:[ "6 bytes" ] (fun () -> part first n));
  Check.that "overlaps" (Buffer.overlaps (part 0 3) (part 2 2));
  Check.that "adjacent" (not (Buffer.overlaps (part 0 3) (part 3 2)));
  Check.that "empty" (not (Buffer.overlaps b (part 3 0)));
  Check.that "a view stays read-only"
    (Buffer.access (Buffer.view (Buffer.read_only b) ~first:0 ~length:1)
    = Read);
  Sample.repeat 1 @@ fun random ->
  let long = Sample.bytes random 1_000_003 in
  Check.that "a long string" (Buffer.to_string (Buffer.of_string long) = long)

let uses : ((int, Bigarray.int8_unsigned_elt) Nx.t -> unit) list =
  [
    (fun a -> ignore (Nx.get a [| 0 |]));
    (fun a -> Nx.set a [| 0 |] 1);
    (fun a -> ignore (Nx.to_array a));
    (fun a -> ignore (Nx.copy a));
    (fun a -> ignore (Nx.equal (iota ()) a));
    (fun a -> Nx.transfer ~src:a ~dst:(iota ()));
    (fun a -> Nx.transfer ~src:(iota ()) ~dst:a);
    (fun a -> Nx.Ops.fill a 1);
    (fun a -> ignore (Nx.Ops.cast Float32 a));
    (fun a -> ignore (Nx.to_bigarray Int8_unsigned a));
    (fun a -> ignore (Buffer.to_string a.buffer));
    (fun a -> ignore (Buffer.to_bigstring a.buffer));
    (fun a -> Buffer.wait a.buffer Read);
    (fun a -> Claim.shared [ a.buffer ] ignore);
    (fun a -> ignore (Nx.Work.start ~written:[] ~read:[ Any a ]));
    (fun a ->
      Check.with_folder (fun f ->
          Nx.Safetensors.save (f ^ "/f") [ ("a", Any a) ]));
  ]

let is_dead why (a : _ Nx.t) =
  let refused f = Check.refused Dead_buffer ~saying:[ why ] f in
  Check.that "dead" (Check.contains (Option.get (Buffer.dead a.buffer)) why);
  List.iter (fun use -> refused (fun () -> use a)) uses;
  refused (fun () -> Buffer.address a.buffer);
  refused (fun () -> Claim.exclusive a.buffer ignore);
  refused (fun () -> Nx.donate ~why:"again" a);
  Check.that "it overlaps nothing" (not (Buffer.overlaps a.buffer a.buffer));
  Buffer.free a.buffer

let () =
  Check.test "free kills every buffer of the memory" @@ fun () ->
  let a = iota () in
  Buffer.free (Buffer.view a.buffer ~first:1 ~length:1);
  is_dead "freed" a;
  is_dead "freed" (Nx.reshape [| -1 |] a)

let () =
  Check.test "bytes go at free, or else with the last claim" @@ fun () ->
  System.collect ();
  let before = Probe.live_bytes () and size = 8 lsl 20 in
  Buffer.free (Buffer.create size);
  Check.that "at once" (Probe.live_bytes () <= before);
  let b = Buffer.create size in
  Claim.shared [ b; b ] (fun () ->
      Buffer.free b;
      Check.that "dead, yet kept"
        (Buffer.dead b <> None && Probe.live_bytes () >= size));
  Check.that "after the claim" (Probe.live_bytes () <= before)

let () =
  Check.test "an exclusive hold admits only what it lends" @@ fun () ->
  let a = iota () in
  let inside lent =
    Nx.Ops.fill (on (Buffer.view lent ~first:2 ~length:2)) 9;
    List.iter (fun use -> Check.refused Held_exclusive (fun () -> use a)) uses;
    Check.refused Held_exclusive (fun () -> Buffer.free a.buffer);
    Check.refused Held_exclusive (fun () -> Buffer.to_bigstring lent);
    Check.that "one hold" (not (is_free a.buffer));
    Check.that "no donation" (Option.is_none (Nx.donate ~why:"" (on lent)));
    Check.that "nor of the held" (Option.is_none (Nx.donate ~why:"" a));
    on lent
  in
  is_dead "hold has ended" (Option.get (Claim.exclusive a.buffer inside));
  Check.ints ~expected:[| 0; 1; 9; 9 |] (Nx.to_array a)

let () =
  Check.test "what cannot be held or donated" @@ fun () ->
  let cannot why buffer =
    Check.that why
      ((not (is_free buffer)) && Option.is_none (Nx.donate ~why (on buffer)));
    Check.that "still alive" (Buffer.dead buffer = None)
  in
  let a = iota () in
  cannot "read-only" (Buffer.read_only a.buffer);
  cannot "a part" (Buffer.view a.buffer ~first:0 ~length:3);
  Claim.shared [ a.buffer ] (fun () -> cannot "claimed" a.buffer);
  let work = Nx.Work.start ~written:[] ~read:[ Any a ] in
  cannot "pending work" a.buffer;
  Nx.Work.finish work;
  cannot "foreign"
    (Buffer.of_bigstring Bigarray.(Array1.create char c_layout 4));
  let exported = Buffer.to_bigstring a.buffer in
  cannot "exported" a.buffer;
  ignore (Sys.opaque_identity exported)

let () =
  Check.test "donation leaves one live array" @@ fun () ->
  let a = iota () in
  let address = Buffer.address a.buffer in
  let heir =
    Option.get (Nx.donate ~why:"given away" (Nx.slice ~axis:0 ~step:(-1) a))
  in
  is_dead "given away" a;
  System.collect ();
  Check.that "no copy" (Buffer.address heir.buffer = address);
  Check.ints ~expected:[| 3; 2; 1; 0 |] (Nx.to_array heir);
  let last = ref heir in
  for _ = 1 to 200_000 do
    last := Option.get (Nx.donate ~why:"again" !last)
  done;
  Buffer.free !last.buffer;
  is_dead "freed" (on !last.buffer)

let () =
  Check.test "door, check and refused" @@ fun () ->
  let a = iota () and claims = ref 0 in
  let count () = claims := Probe.claims a.buffer in
  let read = List.init 1000 (fun _ -> Nx.Any a) in
  Check.that "admitted" (Nx.door ~written:[ Any a ] ~read count = Done);
  Check.int ~expected:1001 !claims;
  Check.that "refused"
    (Nx.door ~written:[ Any a; Any a ] ~read (fun () -> Check.fail "it ran")
    = Overlapping);
  Check.failure (fun () -> Nx.door ~written:[] ~read (fun () -> failwith "no"));
  Check.unclaimed a;
  Nx.check "mine" Done [];
  Check.invalid (fun () -> Nx.refused "mine" Done []);
  match Nx.check "mine" Wrong_dtype [ Any a ] with
  | () -> Check.fail "nothing was raised"
  | exception exn ->
      Check.string (Printexc.to_string exn)
        ~expected:
          "Nx_array.Refused: mine: an operand has the wrong dtype (uint8 [4]). \
           Cast it first."

let () = Check.run ()
