(* Effects, signals and loans that cross the scoped functions. *)

module Nx = Nx_array

type _ Effect.t += Pause : unit Effect.t

(* Runs [f] up to its [Pause]. *)
let paused f : (unit, unit) Effect.Deep.continuation =
  let rest = ref None in
  (try f (fun () -> Effect.perform Pause)
   with effect Pause, k -> rest := Some (k : (unit, unit) continuation));
  Option.get !rest

let scopes =
  [
    ("Claim.shared", fun a f -> Nx.Claim.shared [ Nx.buffer a ] f);
    ( "Claim.exclusive",
      fun a f ->
        Option.get (Nx.Claim.exclusive (Nx.buffer a) (fun _ -> f ())) );
    ( "door",
      fun a f -> Nx.check "door" (Nx.door ~written:[ Any a ] ~read:[] f) [] );
    ("Atomic.with_", fun a f -> Nx.Atomic.with_ a (fun _ -> f ()));
  ]

let claims expected a = Check.int ~expected (Probe.claims (Nx.buffer a))

let test_effects (name, scope) =
  Check.test ("an effect crosses " ^ name) @@ fun () ->
  let a = Nx.zeros Int16 [| 4 |] in
  let after ending =
    let rest = paused (scope a) in
    System.collect ();
    claims 1 a;
    ending rest;
    claims 0 a;
    Nx.Ops.fill a 1
  in
  let continue rest = Effect.Deep.continue rest () in
  after continue;
  after (fun rest -> try Effect.Deep.discontinue rest Exit with Exit -> ());
  after (fun rest -> Thread.join (Thread.create continue rest));
  after (fun rest -> Domain.join (Domain.spawn (fun () -> continue rest)));
  after (fun _ -> System.collect ())

let test_signals (name, scope) =
  Check.test ("a raising handler leaves no claim in " ^ name) @@ fun () ->
  let a = Nx.zeros Int16 [| 4 |] in
  let body () = ignore (Sys.opaque_identity (ref 0)) in
  let raise_break _ = raise Sys.Break in
  let before = Sys.signal Sys.sigalrm (Signal_handle raise_break) in
  for round = 1 to 1000 do
    try
      let it_value = float (20 + (round mod 50)) *. 1e-6 in
      ignore (Unix.setitimer ITIMER_REAL { it_interval = 0.; it_value });
      while true do
        scope a body
      done
    with Sys.Break -> claims 0 a
  done;
  Sys.set_signal Sys.sigalrm before

let () =
  List.iter test_signals scopes;
  List.iter test_effects scopes

let () =
  Check.test "scopes may end in any order" @@ fun () ->
  let a = Nx.zeros Int16 [| 4 |] in
  let shared () = paused (Nx.Claim.shared [ Nx.buffer a ]) in
  let first = shared () in
  let second = shared () in
  Effect.Deep.continue first ();
  claims 1 a;
  Effect.Deep.continue second ();
  claims 0 a

let () =
  Check.test "what an abandoned hold lent dies" @@ fun () ->
  let buffer = Nx.Buffer.create 8 in
  let kept = ref buffer in
  ignore
    (paused (fun pause ->
         Option.get
           (Nx.Claim.exclusive buffer (fun lent ->
                kept := lent;
                pause ()))));
  System.collect ();
  Check.refused Dead_buffer (fun () -> Nx.Buffer.to_string !kept);
  Check.that "the lender lives" (Nx.Claim.exclusive buffer ignore = Some ())

let () =
  Check.test "a work's view cannot export what a hold lent" @@ fun () ->
  let a = Nx.zeros Int16 [| 4 |] in
  Option.get @@ Nx.Claim.exclusive (Nx.buffer a)
  @@ fun lent ->
  let lent = Nx.v Int16 (Nx.layout a) lent in
  let work = Nx.Work.start ~written:[ Any lent ] ~read:[] in
  Check.refused Held_exclusive (fun () ->
      Nx.to_bigarray Int16_signed (Nx.Work.view work lent));
  Nx.Work.finish work

let () =
  Check.test "an imported Bigarray outlives the domain that imported it"
  @@ fun () ->
  let collected = Atomic.make 0 in
  let import () =
    let source =
      Bigarray.(Genarray.init Int8_unsigned C_layout [| 9 |]) (fun _ -> 7)
    in
    let a = Nx.of_bigarray source in
    Gc.finalise_last (fun () -> Atomic.incr collected) source;
    a
  in
  let imports =
    ref (List.init 50 (fun _ -> Domain.join (Domain.spawn import)))
  in
  System.collect ();
  Check.int ~expected:0 (Atomic.get collected);
  List.iter (fun a -> Check.int ~expected:7 (Nx.get a [| 8 |])) !imports;
  imports := [];
  (* With no help from a call to the library. The runtime may still hold the
     results of the last few domains. *)
  for _ = 1 to 3 do
    Gc.full_major ()
  done;
  Check.that "they go with their arrays" (Atomic.get collected > 25)

let () = Check.run ()
