open Check
module Nx = Nx_array
module Arena = Nx.Arena

let numbers a = Array.map Int32.to_int (Nx.to_array (Nx.copy a))
let address a = Nativeint.to_int (Nx.Buffer.address (Nx.buffer a))

let full ~wanted ~available f =
  match f () with
  | _ -> fail "expected Full"
  | exception Arena.Full full ->
      ints ~expected:[| wanted; available |]
        [| full.wanted; full.available |]

let () =
  test "arrays are aligned, and apart" @@ fun () ->
  Arena.with_ ~bytes:(1 lsl 20) @@ fun arena ->
  let reached = ref 0 in
  for log = 0 to 17 do
    let a = Arena.create ~align:(1 lsl log) arena Uint8 [| 3 |] in
    let b = Arena.create ~align:1 arena Float64 [| 2 |] in
    int ~expected:0 (address a mod (1 lsl log));
    int ~expected:0 (address b mod 8);
    that "apart" (address a >= !reached && address b >= address a + 3);
    reached := address b + 16
  done

let () =
  test "too little room is Full, and takes none" @@ fun () ->
  Arena.with_ ~bytes:100 @@ fun arena ->
  let bytes ?align n () = Arena.create ?align arena Uint8 [| n |] in
  full ~wanted:101 ~available:100 (bytes 101);
  ignore (bytes 10 ());
  full ~wanted:(54 + 40) ~available:90 (bytes 40);
  ignore (bytes ~align:1 90 ());
  ignore (bytes 0 ());
  int ~expected:0 (Arena.available arena)

let () =
  test "each array has a memory of its own" @@ fun () ->
  Arena.with_ ~bytes:256 @@ fun arena ->
  let a = Arena.create arena Int32 [| 4 |] in
  let b = Arena.create arena Int32 [| 4 |] in
  let fill _ = Nx.Ops.fill b 2l in
  that "held alone" (Nx.Claim.exclusive (Nx.buffer a) fill = Some ());
  Nx.Buffer.free (Nx.buffer a);
  ints ~expected:[| 2; 2; 2; 2 |] (numbers b)

let () =
  test "an exception kills the arrays, donated ones too" @@ fun () ->
  let before = System.live_bytes () and kept = ref [] and escaped = ref None in
  (try
     Arena.with_ ~bytes:(1 lsl 22) @@ fun arena ->
     let take () = Arena.create arena Int32 [| 4 |] in
     kept := [ take (); Option.get (Nx.donate ~why:"given" (take ())) ];
     escaped := Some arena;
     raise Exit
   with Exit -> ());
  that "the block is back" (Probe.live_bytes () <= before);
  let read a () = Nx.get a [| 0 |] in
  List.iter (fun a -> refused Dead_buffer ~saying:[ "arena" ] (read a)) !kept;
  let arena = Option.get !escaped in
  int ~expected:0 (Arena.available arena);
  invalid ~saying:[ "Arena.create"; "ended" ] (fun () ->
      Arena.create arena Int32 [| 1 |])

let () =
  test "the block stays until work on it has ended" @@ fun () ->
  let dst = Nx.zeros Int32 [| 4 |] in
  let before = System.live_bytes () in
  let work = Nx.Work.start ~written:[ Any dst ] ~read:[] in
  Arena.with_ ~bytes:(1 lsl 22) (fun arena ->
      let src = Arena.create arena Int32 [| 4 |] in
      Nx.Ops.fill src 9l;
      Nx.transfer_async ~src ~dst);
  that "still held" (System.live_bytes () >= before + (1 lsl 22));
  Nx.Work.finish work;
  ints ~expected:[| 9; 9; 9; 9 |] (numbers dst);
  System.eventually "the block is back" (fun () ->
      System.live_bytes () <= before)

let () =
  test "misuse" @@ fun () ->
  invalid ~saying:[ "Arena.with_"; "-1" ] (fun () ->
      Arena.with_ ~bytes:(-1) ignore);
  System.with_opened (Sample.iota Int32 [| 1 |]) (fun _ a ->
      invalid ~saying:[ "file" ] (fun () ->
          Arena.with_ ~device:(Nx.device a) ~bytes:8 ignore));
  Arena.with_ ~bytes:64 @@ fun arena ->
  invalid ~saying:[ "power of two" ] (fun () ->
      Arena.create ~align:3 arena Uint8 [| 1 |])

let () =
  test "domains share an arena" @@ fun () ->
  let each = 20_000 in
  Arena.with_ ~bytes:(2 * each) @@ fun arena ->
  let byte _ = address (Arena.create ~align:1 arena Uint8 [| 1 |]) in
  let take () = List.init each byte in
  let other = Domain.spawn take in
  let mine = take () in
  int ~expected:(2 * each)
    (List.length (List.sort_uniq compare (mine @ Domain.join other)))

let () = run ()
