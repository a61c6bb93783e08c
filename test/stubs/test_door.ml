(* nx_read and nx_try_read among collections, signals, pending work and other
   domains. *)

module Nx = Nx_array
module C = C_services
open C_kernels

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
  Check.test "a kernel waits for work, and a raise leaves no claim" @@ fun () ->
  let z = Nx.zeros Float32 [| 2 |] and x = iota [| 2 |] in
  let work = Nx.Work.start ~written:[ Any x ] ~read:[] in
  let claims = Probe.claims x.buffer in
  let untouched claims =
    Check.unclaimed z;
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
  Check.unclaimed z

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

let show : C.outcome -> string = function
  | Total n -> string_of_int n
  | Answer _ -> "a refusal"
  | Raised exn -> Printexc.to_string exn

let pair x = Nx.full Int16 [| 2 |] x
let operands arrays = Array.of_list (List.map (fun a -> Nx.Any a) arrays)

let test_reader (name, read, count) =
  let others () = List.init (count - 1) (fun _ -> pair 1) in
  Check.test (name ^ " admits and refuses") (fun () ->
      let last = pair 100 and others = others () in
      let all = operands (others @ [ last ]) in
      Check.equal show ~expected:(Total 0) (read [||]);
      Check.equal show ~expected:(Total (198 + (2 * count))) (read all);
      Nx.Buffer.free (Nx.buffer last);
      Check.equal show ~expected:(Answer Dead_buffer) (read all);
      all.(0) <- Any (Nx.zeros Uint8 [||]);
      Check.equal show ~expected:(Answer Wrong_dtype) (read all);
      List.iter Check.unclaimed others);
  Check.test (name ^ " returns what nx_read would raise") (fun () ->
      let last = pair 100 and others = others () in
      let all = operands (others @ [ last ]) in
      let work = Nx.Work.start ~written:[ Any last ] ~read:[] in
      let outcome = ref (C.Total 0) in
      let reraise () =
        outcome := read all;
        match !outcome with Raised exn -> raise exn | _ -> ()
      in
      System.interrupted reraise;
      Check.equal show ~expected:(Raised Sys.Break) !outcome;
      Nx.Work.fail work "no power";
      Check.lost ~saying:[ "no power" ] reraise;
      Check.that "Lost was returned" (Check.contains (show !outcome) "Lost");
      List.iter Check.unclaimed (last :: others))

let () =
  List.iter test_reader
    [
      ("nx_try_read", C.try_read, Nx.max_operands);
      ("nx_try_read_each", C.try_read_each, 1000);
    ];
  Check.test "nx_try_read takes no more than nx_read" @@ fun () ->
  Check.equal show ~expected:(Answer Shape_mismatch)
    (C.try_read (operands (List.init (Nx.max_operands + 1) pair)))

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
  Check.unclaimed a;
  let apart = Array.init n (fun _ -> writing (Nx.zeros Int8 [| 1 |])) in
  answer ~expected:Done (read_each apart ignore)

let () = Check.run ()
