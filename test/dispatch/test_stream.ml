open Check
open Passes
module Stream = Nx.Stream

let never ~first:_ _ = fail "the function was called"
let never_map ~first ~src ~dst:_ = never ~first src

let () =
  test "0 to 7 chunks, full and short" @@ fun () ->
  for count = 0 to 21 do
    System.with_opened (counting [| count; 2 |]) @@ fun _ a ->
    let seen = ref [] in
    Stream.update ~chunk_bytes:25 a (fun ~first chunk ->
        seen := (first, rows chunk) :: !seen;
        increment chunk);
    unclaimed a;
    let chunk k = (3 * k, min 3 (count - (3 * k))) in
    that "the chunks" (List.rev !seen = List.init ((count + 2) / 3) chunk);
    ints ~expected:(Array.init (2 * count) succ) (numbers a)
  done

let () =
  test "any dtype, layout and device" @@ fun () ->
  Sample.repeat 400 @@ fun random ->
  let (Any dtype) = Sample.pick random Nx.Dtype.all in
  let row = Sample.shape ~axes:2 random in
  let shape = Array.append [| 1 + Random.State.int random 30 |] row in
  let source = Sample.array random dtype (Sample.layout random shape) in
  let target = Sample.array random dtype (Sample.distinct random shape) in
  let expected = Sample.after_storing (Sample.codes source) target in
  let row_bytes = Nx.Dtype.bytes dtype (Array.fold_left ( * ) 1 row) in
  let chunk_bytes = row_bytes + Random.State.int random (6 * row_bytes) in
  anywhere random source @@ fun src ->
  anywhere random target @@ fun dst ->
  Stream.map ~chunk_bytes ~src ~dst (fun ~first ~src ~dst ->
      that "contiguous" (Nx.Layout.is_contiguous (Nx.layout src));
      that "small" (Nx.Buffer.length (Nx.buffer src) <= chunk_bytes);
      same_elements src
        (Nx.slice ~axis:0 ~start:first ~stop:(first + rows src) source);
      Nx.transfer ~src ~dst);
  string ~expected (Nx.Buffer.to_string (Nx.buffer dst))

let () =
  test "the two arrays may differ in dtype and row" @@ fun () ->
  let dst = Nx.create Float64 [| 5 |] in
  let sum ~first:_ ~src ~dst =
    ignore (Nx.Ops.sum ~out:dst ~axes:[ 1 ] Float64 src)
  in
  Stream.map ~chunk_bytes:24 ~src:(counting [| 5; 3 |]) ~dst sum;
  floats ~expected:[| 3.; 12.; 21.; 30.; 39. |] (Nx.to_array dst);
  Stream.map ~src:(counting [| 5; 0 |]) ~dst sum;
  floats ~expected:[| 0.; 0.; 0.; 0.; 0. |] (Nx.to_array dst)

let () =
  test "rank 0 is one chunk, and no element is no call" @@ fun () ->
  let a = Nx.full Int32 [||] 4l in
  Stream.update ~chunk_bytes:max_int a (fun ~first chunk ->
      int ~expected:0 first;
      ints ~expected:[||] (Nx.shape chunk);
      increment chunk);
  ints ~expected:[| 5 |] (numbers a);
  Stream.iter (counting [| 3; 0 |]) never;
  Stream.iter ~chunk_bytes:1 (counting [| 0; 9 |]) never

let () =
  test "three buffers rotate, and chunks die" @@ fun () ->
  let a = counting [| 10; 1024 |] and seen = ref [] in
  let before = System.live_bytes () in
  Stream.iter ~chunk_bytes:4096 a (fun ~first:_ chunk ->
      that "dead" (List.for_all (fun (_, old) -> Arrays.is_dead old) !seen);
      int ~expected:(3 * 4096) (Probe.live_bytes () - before);
      Nx.Ops.fill chunk 0l;
      seen := (Nx.Buffer.address (Nx.buffer chunk), chunk) :: !seen);
  int ~expected:3 (List.length (List.sort_uniq compare (List.map fst !seen)));
  refused Dead_buffer ~saying:[ "chunk" ] (fun () ->
      Nx.copy (snd (List.hd !seen)));
  System.eventually "the buffers are back" (fun () ->
      Probe.live_bytes () <= before);
  same_elements a (counting [| 10; 1024 |])

let () =
  test "the next chunk is fetched, and the last written, meanwhile" @@ fun () ->
  let a = counting [| 5 |] in
  let row i = Nx.index ~axis:0 i a and seen = ref [] in
  Stream.update ~chunk_bytes:4 a (fun ~first chunk ->
      seen := Nx.get chunk [| 0 |] :: !seen;
      if first > 0 then
        that "written back" (Nx.get (row (first - 1)) [||] = -1l);
      (* This waits for the fetch, and so comes too late to be seen. *)
      if first < 4 then Nx.Ops.fill (row (first + 1)) 99l;
      Nx.Ops.fill chunk (-1l));
  that "fetched ahead" (!seen = [ 4l; 3l; 2l; 1l; 0l ])

let () =
  test "a buffer is not reused before its write-back has ended" @@ fun () ->
  let a = counting [| 6 |] and is_released = Atomic.make false in
  Stream.update ~chunk_bytes:4 a (fun ~first chunk ->
      increment chunk;
      if first = 0 then (
        let work =
          Nx.Work.start ~written:[] ~read:[ Any (Nx.index ~axis:0 0 a) ]
        in
        let release () =
          Unix.sleepf 0.1;
          Atomic.set is_released true;
          Nx.Work.finish work
        in
        ignore (Thread.create release ()));
      if first = 3 then that "it waited" (Atomic.get is_released));
  ints ~expected:[| 1; 2; 3; 4; 5; 6 |] (numbers a)

let () =
  test "the function may free its chunk, or leave work on it" @@ fun () ->
  let src = counting [| 8 |] and dst = Nx.zeros Int32 [| 8 |] in
  Stream.map ~chunk_bytes:4 ~src ~dst (fun ~first:_ ~src ~dst ->
      Nx.transfer_async ~src ~dst;
      Nx.Buffer.free (Nx.buffer src);
      Nx.Buffer.free (Nx.buffer dst));
  same_elements src dst

let () =
  test "an exception keeps the chunks before it" @@ fun () ->
  let a = counting [| 6 |] in
  let step ~first chunk =
    Nx.Ops.fill chunk (-1l);
    if first = 3 then failwith "stop"
  in
  failure ~saying:[ "stop" ] (fun () -> Stream.update ~chunk_bytes:4 a step);
  unclaimed a;
  ints ~expected:[| -1; -1; -1; 3; 4; 5 |] (numbers a)

let () =
  test "a failed fetch or write-back is Lost" @@ fun () ->
  let cut_short pass =
    System.with_opened (counting [| 8 |]) @@ fun path a ->
    Unix.truncate path 28;
    lost ~saying:[ "Stream."; path; "cut short" ] (fun () -> pass a)
  in
  cut_short (fun a -> Stream.iter ~chunk_bytes:4 a (fun ~first:_ _ -> ()));
  cut_short (fun dst ->
      Stream.map ~chunk_bytes:4 ~src:(counting [| 8 |]) ~dst (fun ~first:_ ->
          Nx.transfer))

let () =
  test "a signal ends a pass that is waiting" @@ fun () ->
  let a = counting [| 4 |] in
  let work = Nx.Work.start ~written:[ Any a ] ~read:[] in
  System.interrupted (fun () -> Stream.iter a never);
  Nx.Work.finish work;
  unclaimed a

let () =
  test "errors come first" @@ fun () ->
  let a = counting [| 6; 4 |] in
  let part start stop = Nx.slice ~axis:0 ~start ~stop a in
  invalid ~saying:[ "Stream.iter"; "16 bytes"; "15"; "chunk_bytes" ] (fun () ->
      Stream.iter ~chunk_bytes:15 a never);
  invalid ~saying:[ "chunk_bytes"; "0" ] (fun () ->
      Stream.iter ~chunk_bytes:0 a never);
  invalid ~saying:[ "team"; "0" ] (fun () -> Stream.update ~team:0 a never);
  invalid ~saying:[ "Stream.map"; "6 rows"; "5" ] (fun () ->
      Stream.map ~src:a ~dst:(counting [| 5; 4 |]) never_map);
  refused Overlapping (fun () ->
      Stream.map ~src:(part 0 4) ~dst:(part 2 6) never_map);
  refused Overlapping ~saying:[ "Stream.update" ] (fun () ->
      Stream.map ~src:a ~dst:a never_map);
  refused Repeated_elements (fun () ->
      Stream.update (Nx.broadcast [| 2; 6; 4 |] a) never);
  System.with_opened a (fun path in_file ->
      invalid ~saying:[ "file" ] (fun () ->
          Stream.iter ~device:(Nx.device in_file) a never);
      let read_only = Nx.v Int32 (Nx.layout a) (Nx.Buffer.open_file path) in
      refused Read_only (fun () -> Stream.update read_only never));
  unclaimed a

let () =
  test "an array that is freed in mid-pass: the refusal owns up to writes"
  @@ fun () ->
  System.with_opened (counting [| 8 |]) @@ fun path a ->
  refused Dead_buffer ~saying:[ "freed"; "may have been written" ] (fun () ->
      Nx.Stream.update ~chunk_bytes:4 a (fun ~first chunk ->
          increment chunk;
          if first = 4 then Nx.Buffer.free (Nx.buffer a)));
  string ~expected:"\001" (String.sub (System.read path) 0 1)

let () = run ()
