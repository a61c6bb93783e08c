(* transfer_async. *)

open Check
open Passes

let hold a = Nx.Work.start ~written:[ Any a ] ~read:[]

let () =
  test "copies between any layouts, on the host and in files" @@ fun () ->
  Sample.repeat 400 @@ fun random ->
  let (Any dtype) = Sample.pick random Nx.Dtype.all in
  let shape = Sample.shape random in
  let source = Sample.array random dtype (Sample.layout random shape) in
  let target = Sample.array random dtype (Sample.distinct random shape) in
  let expected = Sample.after_storing (Sample.codes source) target in
  anywhere random source @@ fun src ->
  anywhere random target @@ fun dst ->
  Nx.transfer_async ~src ~dst;
  string ~expected (Nx.Buffer.to_string (Nx.buffer dst));
  unclaimed src;
  unclaimed dst

let () =
  test "a blocked copy returns at once, and holds up no other" @@ fun () ->
  let src = Nx.zeros Int32 [| 4 |] in
  let work = hold src in
  let blocked = List.init 20 (fun _ -> Nx.zeros Int32 [| 4 |]) in
  List.iter (fun dst -> Nx.transfer_async ~src ~dst) blocked;
  let free = Nx.create Int32 [| 3 |] in
  Nx.transfer_async ~src:(counting [| 3 |]) ~dst:free;
  ints ~expected:[| 0; 1; 2 |] (numbers free);
  Nx.Ops.fill (Nx.Work.view work src) 7l;
  Nx.Work.finish work;
  List.iter (fun a -> ints ~expected:[| 7; 7; 7; 7 |] (numbers a)) blocked

let () =
  test "a write waits for the copy that reads" @@ fun () ->
  let src = Nx.full Int32 [| 1 lsl 22 |] 1l in
  let dst = Nx.zeros Int32 [| 1 lsl 22 |] in
  Nx.transfer_async ~src ~dst;
  Nx.Ops.fill src 0l;
  that "all ones" (Nx.get (Nx.Ops.min dst) [||] = 1l)

let () =
  test "a chain of 100,000 copies runs in order" @@ fun () ->
  let length = 100_000 in
  let a = Nx.zeros Int32 [| length + 1 |] in
  let cell i = Nx.index ~axis:0 i a in
  let work = hold (cell 0) in
  for i = 1 to length do
    Nx.transfer_async ~src:(cell (i - 1)) ~dst:(cell i)
  done;
  Nx.Ops.fill (Nx.Work.view work (cell 0)) 5l;
  Nx.Work.finish work;
  that "all fives" (Array.for_all (( = ) 5) (numbers a))

let () =
  test "32,000 copies into the columns of one array, and out again" @@ fun () ->
  let columns = 32_000 in
  let src = counting [| columns; 2 |] and a = Nx.zeros Int32 [| 2; columns |] in
  let back = Nx.zeros Int32 [| columns; 2 |] and work = hold a in
  let row = Nx.index ~axis:0 and column k = Nx.index ~axis:1 k a in
  for k = 0 to columns - 1 do
    Nx.transfer_async ~src:(row k src) ~dst:(column k)
  done;
  for k = 0 to columns - 1 do
    Nx.transfer_async ~src:(column k) ~dst:(row k back)
  done;
  Nx.Work.finish work;
  that "the same elements" (Nx.equal src back)

let () =
  test "arrays may be freed or dropped in flight" @@ fun () ->
  let before = System.live_bytes () in
  let src = Nx.full Int32 [| 1 lsl 18 |] 3l in
  let dst = Nx.zeros Int32 [| 1 lsl 18 |] in
  let work = hold dst in
  Nx.transfer_async ~src ~dst;
  Nx.transfer_async ~src:dst ~dst:(Nx.create Int32 [| 1 lsl 18 |]);
  Nx.Buffer.free (Nx.buffer src);
  System.collect ();
  Nx.Work.finish work;
  that "all threes" (Array.for_all (( = ) 3) (numbers dst));
  Nx.Buffer.free (Nx.buffer dst);
  System.eventually "the bytes are back" (fun () ->
      System.live_bytes () <= before)

let () =
  test "a file that was cut short is a loss, which passes on" @@ fun () ->
  System.with_opened (counting [| 100 |]) @@ fun path in_file ->
  Unix.truncate path 10;
  let first = Nx.create Int32 [| 100 |] in
  let second = Nx.create Int32 [| 100 |] in
  Nx.transfer_async ~src:in_file ~dst:first;
  lost ~saying:[ path; "cut short" ] (fun () -> numbers first);
  Nx.transfer_async ~src:first ~dst:second;
  lost ~saying:[ "cut short" ] (fun () -> numbers second);
  Nx.transfer_async ~src:(counting [| 100 |]) ~dst:in_file;
  lost ~saying:[ "cut short" ] (fun () ->
      Nx.Buffer.wait (Nx.buffer in_file) Read)

let () =
  test "refusals come at once" @@ fun () ->
  let a = counting [| 6 |] in
  let onto dst () = Nx.transfer_async ~src:a ~dst in
  refused Overlapping ~saying:[ "transfer_async" ]
    (onto (Nx.slice ~axis:0 ~step:(-1) a));
  refused Shape_mismatch (onto (counting [| 5 |]));
  refused Repeated_elements (onto (Nx.broadcast [| 6 |] (counting [| 1 |])));
  let read_only = Nx.Buffer.read_only (Nx.Buffer.create 24) in
  refused Read_only (onto (Nx.v Int32 (Nx.layout a) read_only));
  unclaimed a

let () =
  test "a forked child loses what was in flight, and copies again" @@ fun () ->
  let src = counting [| 3 |] and dst = Nx.zeros Int32 [| 3 |] in
  let work = Nx.Work.start ~written:[] ~read:[ Any dst ] in
  Nx.transfer_async ~src ~dst;
  System.passes_in_child (fun () ->
      lost ~saying:[ "forked" ] (fun () -> numbers dst);
      let fresh = Nx.zeros Int32 [| 3 |] in
      Nx.transfer_async ~src ~dst:fresh;
      ints ~expected:[| 0; 1; 2 |] (numbers fresh));
  Nx.Work.finish work;
  ints ~expected:[| 0; 1; 2 |] (numbers dst)

let () = run ()
