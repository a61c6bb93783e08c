(* The door among collections, signals, pending work and other domains. *)

module Nx = Nx_array
open Kernels

type row = (int, Bigarray.int8_unsigned_elt) Nx.t

external sum_unrooted : (unit -> row) -> (unit -> unit) -> int
  = "test_sum_unrooted"

external can_allocate : int -> bool = "test_can_allocate"
external done_twice : _ Nx.t -> unit = "test_done_twice"

let iota = Sample.iota Float32

let () =
  Check.test "a second nx_done ends the process" @@ fun () ->
  let status, text = System.in_child (fun () -> done_twice (iota [| 2 |])) in
  Check.that "it aborts" (status = WSIGNALED Sys.sigabrt);
  Check.that "it says why" (Check.contains text "nx_done was called twice")

let () =
  Check.test "only the door keeps the operand, through any collection"
  @@ fun () ->
  [ 0; 100; 8 lsl 20 ]
  |> List.iter @@ fun n ->
     [ Gc.minor; System.collect; Gc.compact ]
     |> List.iter @@ fun collect ->
        System.collect ();
        let before = Probe.live_bytes () in
        let inside () =
          collect ();
          Check.that "the bytes are held" (Probe.live_bytes () >= before + n);
          ignore (Nx.full Uint8 [| n |] 9)
        in
        Check.int ~expected:(3 * n)
          (sum_unrooted (fun () -> Nx.full Uint8 [| n |] 3) inside);
        System.collect ();
        Check.int ~expected:before (Probe.live_bytes ())

let () =
  Check.test "inside a kernel, free kills but keeps the bytes" @@ fun () ->
  let a = Nx.full Uint8 [| 8 lsl 20 |] 1 in
  let held = ref (Some ()) and live = ref 0 in
  let inside () =
    held := Nx.Claim.exclusive a.buffer ignore;
    Nx.Buffer.free a.buffer;
    live := Probe.live_bytes ()
  in
  Check.int ~expected:(8 lsl 20) (sum_unrooted (fun () -> a) inside);
  Check.that "no exclusive hold" (!held = None);
  Check.that "the bytes go with the claim"
    (Probe.live_bytes () <= !live - (8 lsl 20));
  answer ~expected:Dead_buffer (read [| reading a |] ignore)

let () =
  Check.test "nx_alloc_released" @@ fun () ->
  Check.that "0 bytes" (can_allocate 0);
  Check.that "too many bytes" (not (can_allocate max_int))

let () =
  Check.test "a kernel waits for work, and a raise leaves no claim" @@ fun () ->
  let z = Nx.zeros Float32 [| 2 |] and x = iota [| 2 |] in
  let work = Nx.Work.start ~written:[ Any x ] ~read:[] in
  let claims = Probe.claims x.buffer in
  let untouched claims =
    unclaimed z;
    Check.int ~expected:claims (Probe.claims x.buffer);
    Check.floats ~expected:[| 0.; 0. |] (Nx.to_array z)
  in
  let many = Array.append [| writing z |] (Array.make 50 (reading x)) in
  System.interrupted (fun () -> ignore (add z x x));
  System.interrupted (fun () -> ignore (read_each many ignore));
  untouched claims;
  Nx.Work.fail work "unplugged";
  Check.lost ~saying:[ "unplugged" ] (fun () -> add z x x);
  Check.lost ~saying:[ "unplugged" ] (fun () -> read_each many ignore);
  untouched 0

let () =
  Check.test "a signal during long kernels leaves no claim" @@ fun () ->
  let z = Nx.zeros Float32 [| 1 lsl 22 |] in
  System.interrupted (fun () ->
      while true do
        answer ~expected:Done (add z z z)
      done);
  unclaimed z

let () =
  Check.test "a kernel sees what the work wrote" @@ fun () ->
  let z = Nx.zeros Float32 [| 2 |] and x = iota [| 2 |] in
  let work = Nx.Work.start ~written:[ Any x ] ~read:[] in
  let device () =
    Thread.delay 0.02;
    Gc.compact ();
    Nx.Ops.fill (Nx.Work.view work x) 4.;
    Nx.Work.finish work
  in
  let thread = Thread.create device () in
  answer ~expected:Done (add z x x);
  Thread.join thread;
  Check.floats ~expected:[| 8.; 8. |] (Nx.to_array z)

let () =
  Check.test "a few hundred interleaved columns" @@ fun () ->
  let a = Nx.zeros Int8 [| 50; 400 |] in
  let columns = Array.init 400 (fun j -> writing (Nx.index ~axis:1 j a)) in
  answer ~expected:Done (read_each columns ignore);
  Check.ints ~expected:(Array.make 400 (-1))
    (Nx.to_array (Nx.index ~axis:0 0 a))

(* Last, since a process that has spawned a domain cannot fork. *)
let () =
  Check.test "100,000 operands, while another domain collects" @@ fun () ->
  let n = 100_000 and stop = Atomic.make false in
  let collect () =
    while not (Atomic.get stop) do
      Gc.minor ();
      Unix.sleepf 0.002
    done
  in
  let collector = Domain.spawn collect in
  let finally () =
    Atomic.set stop true;
    Domain.join collector
  in
  Fun.protect ~finally @@ fun () ->
  let a = Nx.zeros Int8 [| n |] and claims = ref 0 in
  let cell k = Nx.index ~axis:0 (k * 7919 mod n) a in
  let cells = Array.init n (fun k -> writing (cell k)) in
  answer ~expected:Overlapping
    (read_each (Array.append cells [| writing (cell 5) |]) ignore);
  Check.that "nothing is written" (Nx.equal a (Nx.zeros Int8 [| n |]));
  let inside () =
    Gc.compact ();
    claims := Probe.claims a.buffer
  in
  answer ~expected:Done (read_each cells inside);
  Check.int ~expected:n !claims;
  Check.that "each is written" (Nx.equal a (Nx.full Int8 [| n |] (-1)));
  answer ~expected:Done (read_each (Array.make n (reading a)) ignore);
  unclaimed a;
  let apart = Array.init n (fun _ -> writing (Nx.zeros Int8 [| 1 |])) in
  answer ~expected:Done (read_each apart ignore)

let () = Check.run ()
