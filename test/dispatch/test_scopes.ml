(* Effects, signals and loans that cross the scoped functions. *)

module Nx = Nx_array

open Pausing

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
  Check.test "shared claims end however their scope does" @@ fun () ->
  let a = Sample.iota Uint8 [| 4 |] and dead = Nx.Buffer.create 1 in
  Nx.Buffer.free dead;
  Nx.Claim.shared [ a.buffer ] (fun () ->
      Nx.Ops.fill a 1;
      Check.that "claimed" (not (Arrays.is_free a.buffer)));
  Check.failure (fun () ->
      Nx.Claim.shared [ a.buffer ] (fun () -> failwith "no"));
  Check.failure (fun () ->
      Nx.Claim.exclusive a.buffer (fun _ -> failwith "no"));
  Check.refused Dead_buffer (fun () ->
      Nx.Claim.shared [ a.buffer; dead ] ignore);
  System.interrupted (fun () ->
      while true do
        Nx.Claim.shared [ a.buffer ] ignore;
        ignore (Nx.Claim.exclusive a.buffer ignore)
      done);
  Check.that "released" (Arrays.is_free a.buffer)

let () =
  Check.test "a scope that an effect abandons ends when collected" @@ fun () ->
  let b = Nx.Buffer.create 4 in
  let abandon f = Effect.Deep.try_with f () { effc = (fun _ -> Some ignore) } in
  let leave _ = Effect.perform Pause in
  [
    (fun () -> Nx.Claim.shared [ b ] leave);
    (fun () -> ignore (Nx.Claim.exclusive b leave));
  ]
  |> List.iter @@ fun scope ->
     abandon scope;
     System.collect ();
     Check.that "released" (Arrays.is_free b)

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
  Check.that "the lender lives" (Arrays.is_free buffer)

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

let () = Check.run ()
