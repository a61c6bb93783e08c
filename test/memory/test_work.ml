(* Pending work, and Lost. *)

module Nx = Nx_array
module Work = Nx.Work

let zeros () = Nx.zeros Int8 [| 8 |]
let writing a = Work.start ~written:[ Any a ] ~read:[]
let reading a = Work.start ~written:[] ~read:[ Any a ]
let part start stop = Nx.slice ~axis:0 ~start ~stop
let first a = Nx.get a [| 0 |]
let waits f = System.interrupted (fun () -> ignore (f ()))

let later f =
  Thread.create
    (fun () ->
      Thread.delay 0.02;
      f ())
    ()

let () =
  Check.test "a read follows the last write, a write every use" @@ fun () ->
  let a = zeros () in
  let work = reading a in
  Check.int ~expected:0 (first a);
  Nx.Buffer.wait a.buffer Read;
  Work.finish (reading a);
  waits (fun () -> Nx.set a [| 0 |] 1);
  waits (fun () -> Nx.Buffer.wait a.buffer Read_write);
  waits (fun () -> Nx.to_bigarray Int8_signed a);
  waits (fun () -> writing a);
  Work.finish work;
  let work = writing a in
  waits (fun () -> first a);
  waits (fun () -> Nx.copy a);
  waits (fun () -> Nx.Buffer.to_string a.buffer);
  waits (fun () -> reading a);
  Check.that "door does not wait"
    (Nx.door ~written:[ Any a ] ~read:[] ignore = Done);
  Work.finish work;
  Check.unclaimed a;
  Nx.Ops.fill a 2;
  Check.int ~expected:2 (first a)

let () =
  Check.test "work is tracked, and lost, by span" @@ fun () ->
  let a = zeros () and input = zeros () in
  let work = Work.start ~written:[ Any (part 2 4 a) ] ~read:[ Any input ] in
  Nx.Ops.fill (part 0 2 a) 1;
  Nx.Ops.fill (part 4 8 a) 1;
  waits (fun () -> first (part 3 5 a));
  Work.fail work "fire";
  Work.finish work;
  let lost f = Check.lost ~saying:[ "fire" ] f in
  lost (fun () -> first (part 3 5 a));
  lost (fun () -> Nx.Ops.fill a 0);
  lost (fun () -> Nx.Buffer.wait a.buffer Read);
  lost (fun () -> reading a);
  Check.ints ~expected:[| 1; 0 |] [| first (part 4 8 a); first input |];
  Check.unclaimed a;
  Option.iter (fun heir -> lost (fun () -> Nx.copy heir)) (Nx.donate ~why:"" a);
  Nx.Buffer.free a.buffer

let () =
  Check.test "only the first ending counts" @@ fun () ->
  let a = zeros () in
  let work = writing a in
  Work.finish work;
  Work.fail work "too late";
  Check.int ~expected:0 (first a)

let () =
  Check.test "a work's view" @@ fun () ->
  let a = zeros () and b = zeros () in
  let work = Work.start ~written:[ Any (part 0 4 a) ] ~read:[ Any b ] in
  let out = Work.view work (part 1 3 a) and input = Work.view work b in
  Nx.Ops.fill out 5;
  Check.refused Read_only (fun () -> Nx.Ops.fill input 1);
  Check.invalid (fun () -> Work.view work a);
  Check.invalid (fun () -> Work.view work (zeros ()));
  Work.finish work;
  Check.refused Dead_buffer (fun () -> first out);
  Check.invalid (fun () -> Work.view work b);
  Check.ints ~expected:[| 0; 5; 5; 0 |] (Nx.to_array (part 0 4 a))

let () =
  Check.test "a refused start holds nothing" @@ fun () ->
  let a = zeros () in
  Check.refused Overlapping ~saying:[ "Work.start" ] (fun () ->
      Work.start ~written:[ Any a ] ~read:[ Any (part 0 2 a) ]);
  Check.that "free" (Nx.Claim.exclusive a.buffer ignore = Some ())

let () =
  Check.test "a loss passes to the work that is queued behind it" @@ fun () ->
  let a = zeros () and b = zeros () and c = zeros () in
  let work = writing a in
  let thread = later (fun () -> Work.fail work "fire") in
  Check.lost ~saying:[ "fire" ] (fun () ->
      Work.start ~written:[ Any b ] ~read:[ Any a ]);
  Thread.join thread;
  Check.lost ~saying:[ "fire" ] (fun () -> first b);
  Check.lost (fun () -> Work.start ~written:[ Any c ] ~read:[ Any a ]);
  Check.int ~expected:0 (first c)

let () =
  Check.test "a view does not wait for later work" @@ fun () ->
  let a = zeros () in
  let work = writing a in
  let thread =
    later (fun () ->
        Nx.Ops.fill (Work.view work a) 3;
        Work.finish work)
  in
  let second = writing a in
  Check.int ~expected:3 (first (Work.view second a));
  Work.finish second;
  Thread.join thread

let () =
  Check.test "free does not wait, and the work keeps the bytes" @@ fun () ->
  let a = Nx.zeros Int8 [| 8 lsl 20 |] in
  let work = writing a in
  let view = Work.view work a in
  let live = Probe.live_bytes () in
  Nx.Buffer.free a.buffer;
  Check.that "kept" (Probe.live_bytes () > live - (8 lsl 20));
  Nx.Ops.fill view 1;
  Work.finish work;
  Check.that "given back" (Probe.live_bytes () <= live - (8 lsl 20))

let () =
  Check.test "a wait notices work that was dropped" @@ fun () ->
  let a = zeros () in
  let[@inline never] drop () = ignore (Sys.opaque_identity (writing a)) in
  drop ();
  Check.lost (fun () -> first a)

let () =
  Check.test "a wait notices old work that another domain dropped" @@ fun () ->
  System.passes_in_child @@ fun () ->
  let a = zeros () and has_dropped = Semaphore.Binary.make false in
  let is_over = Semaphore.Binary.make false in
  let drop_and_sleep () =
    let held = ref (Some (writing a)) in
    Gc.full_major ();
    Sys.opaque_identity held := None;
    Semaphore.Binary.release has_dropped;
    Semaphore.Binary.acquire is_over
  in
  let domain = Domain.spawn drop_and_sleep in
  Semaphore.Binary.acquire has_dropped;
  let forced () =
    (* Other domains' counts are gathered by a minor collection. *)
    Gc.minor ();
    (Gc.quick_stat ()).forced_major_collections
  in
  let before = forced () in
  Check.lost ~saying:[ "dropped" ] (fun () -> first a);
  Check.that "with no whole collection at once" (forced () = before);
  Semaphore.Binary.release is_over;
  Domain.join domain

let () =
  Check.test "a finaliser may use what Work.start is waiting for" @@ fun () ->
  let through_a_copy a =
    let copy = zeros () in
    Nx.transfer_async ~src:a ~dst:copy;
    first copy
  in
  let through_a_work a =
    let work = reading a in
    Fun.protect (fun () -> first (Work.view work a)) ~finally:(fun () ->
        Work.finish work)
  in
  [ first; through_a_copy; through_a_work ]
  |> List.iter @@ fun read ->
     System.passes_in_child @@ fun () ->
     let a = zeros () and seen = ref 0 in
     let ahead = writing a in
     let finalise _ =
       Nx.Ops.fill (Work.view ahead a) 5;
       Work.finish ahead;
       seen := read a
     in
     Gc.minor ();
     Gc.finalise finalise (ref 0);
     let work = writing a in
     Check.int ~expected:5 !seen;
     waits (fun () -> first a);
     Work.finish work;
     Check.unclaimed a

let () =
  Check.test "a fresh array on the bytes of a lost one is not lost" @@ fun () ->
  for _ = 1 to 200 do
    let a = zeros () in
    Check.int ~expected:0 (first a);
    Work.fail (writing a) "fire";
    Nx.Buffer.free a.buffer
  done

let () =
  Check.test "in a forked child, inherited work has failed" @@ fun () ->
  let a = zeros () and b = zeros () in
  let work = Work.start ~written:[ Any a ] ~read:[ Any b ] in
  System.passes_in_child (fun () ->
      Check.lost ~saying:[ "fork" ] (fun () -> first a);
      Nx.Ops.fill b 1;
      Work.finish work;
      Check.lost (fun () -> first a);
      Work.finish (writing b));
  Work.finish work;
  Check.int ~expected:0 (first a)

let () =
  Check.test "works nest on each other's views to any depth" @@ fun () ->
  System.passes_in_child @@ fun () ->
  let nest (a, works) _ =
    let work = writing a in
    (Work.view work a, work :: works)
  in
  let _, works = Seq.fold_left nest (zeros (), []) (Seq.init 200_000 Fun.id) in
  List.iter Work.finish (List.rev works)

let () = Check.run ()
