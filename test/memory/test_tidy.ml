(* What a tidy frees, and what it spares. *)

module Nx = Nx_array
module Ops = Nx.Ops

open Pausing

let fresh () = Sample.iota Int16 [| 4 |]
let dead name a = Check.that (name ^ " is freed") (Arrays.is_dead a)
let alive name a = Check.that (name ^ " is spared") (not (Arrays.is_dead a))
let whole a = Check.ints ~expected:[| 0; 1; 2; 3 |] (Nx.to_array a)

let () =
  Check.test "each way to make an array is a temporary" @@ fun () ->
  let a = fresh () in
  [
    ("create", fun () -> Nx.create Int16 [| 4 |]);
    ("zeros", fun () -> Nx.zeros Int16 [| 4 |]);
    ("full", fun () -> Nx.full Int16 [| 4 |] 1);
    ("of_array", fun () -> Nx.of_array Int16 [| 1 |] [| 1 |]);
    ("init", fun () -> Nx.init Int16 [| 4 |] (Fun.const 1));
    ("copy", fun () -> Nx.copy a);
    ("to_device", fun () -> Nx.to_device Nx.Device.host a);
    ("add", fun () -> Ops.add a a);
    ("cast", fun () -> Ops.cast Int16 a);
    ("sum", fun () -> Ops.sum Int16 a);
    ("concat", fun () -> Ops.concat ~axis:0 [ a; a ]);
    ("a view", fun () -> Nx.slice ~axis:0 ~start:1 (Nx.copy a));
    ("an heir", fun () -> Option.get (Nx.donate ~why:"" (Nx.copy a)));
  ]
  |> List.iter (fun (name, make) ->
         let escaped = Nx.tidy_all make in
         Check.refused ~saying:[ "Nx_array.keep" ] Dead_buffer (fun () ->
             Nx.to_array escaped);
         alive name (Nx.tidy make);
         alive name (Nx.tidy_all (fun () -> Nx.keep (make ()))));
  whole a

let () =
  Check.test "what it did not make is spared" @@ fun () ->
  Check.with_folder @@ fun folder ->
  let npy = Filename.concat folder "a.npy" and a = fresh () in
  let npz = Filename.concat folder "a.npz" in
  let tensors = Filename.concat folder "a.safetensors" in
  Nx.Npy.save npy a;
  Nx.Npy.save_npz npz [ ("a", Any a) ];
  Nx.Safetensors.save tensors [ ("a", Any a) ];
  let only loaded = Nx.expect Int16 (List.assoc "a" loaded) in
  let older = fresh () and out = fresh () in
  let on_thread make =
    let made = ref None in
    Thread.join (Thread.create (fun () -> made := Some (make ())) ());
    Option.get !made
  in
  Nx.Arena.with_ ~bytes:64 @@ fun arena ->
  [
    (fun () -> Nx.reshape [| 4 |] a);
    (fun () -> Ops.maximum ~out a a);
    (fun () -> Option.get (Nx.donate ~why:"" older));
    (fun () -> Nx.expect Int16 (Nx.Npy.load npy));
    (fun () -> only (Nx.Npy.load_npz npz));
    (fun () -> only (Nx.Safetensors.load tensors));
    (fun () -> Nx.of_bigarray (Nx.to_bigarray Int16_signed (fresh ())));
    (fun () -> Nx.v Int16 a.layout Nx.Buffer.(of_string (to_string a.buffer)));
    (fun () -> Ops.cast ~out:(Nx.Arena.create arena Int16 [| 4 |]) Int16 a);
    (fun () -> on_thread fresh);
    (fun () -> Domain.join (Domain.spawn fresh));
  ]
  |> List.iter (fun make -> whole (Nx.tidy_all make))

let () =
  Check.test "a stream's chunks outlast a tidy in its callback" @@ fun () ->
  let a = Sample.iota Int16 [| 400 |] in
  Nx.Stream.update ~chunk_bytes:100 a (fun ~first:_ chunk ->
      Nx.tidy_all (fun () -> ignore (Ops.neg ~out:chunk (Nx.copy chunk))));
  Check.ints ~expected:(Array.init 400 Int.neg) (Nx.to_array a)

let () =
  Check.test "a result passes to the enclosing tidy" @@ fun () ->
  let result, kept, heir =
    Nx.tidy_all @@ fun () ->
    let temporary = ref (fresh ()) and outer = fresh () in
    let result =
      Nx.tidy (fun () ->
          temporary := fresh ();
          Nx.reshape [| 4 |] (Nx.copy !temporary))
    in
    dead "the inner temporary" !temporary;
    whole result;
    let heir = Nx.tidy_all (fun () -> Option.get (Nx.donate ~why:"" outer)) in
    whole heir;
    (result, Nx.tidy (fun () -> Nx.keep (fresh ())), heir)
  in
  dead "the inner result" result;
  dead "the heir of an outer array" heir;
  whole kept;
  let older = fresh () in
  whole (Nx.tidy_all (fun () -> Nx.tidy (fun () -> older)))

let () =
  Check.test "tidy_with spares what is listed" @@ fun () ->
  let make () = (fresh (), Nx.zeros Bool [| 1 |], fresh ()) in
  let a, b, c = Nx.tidy_with (fun (a, b, _) -> [ Any a; Any b; Any a ]) make in
  whole a;
  alive "the second" b;
  dead "the third" c

let () =
  Check.test "an exception frees everything" @@ fun () ->
  let made = ref (fresh ()) in
  let make () = made := fresh () in
  Check.failure (fun () -> Nx.tidy (fun () -> make (); failwith "no"));
  dead "the array" !made;
  Check.failure (fun () -> Nx.tidy_with (fun () -> failwith "no") make);
  dead "the array" !made;
  whole (fresh ())

let () =
  Check.test "the bytes are back with no collection" @@ fun () ->
  let before = System.live_bytes () in
  let make () = List.init 1000 (fun _ -> Nx.create Uint8 [| 1000 |]) in
  let escaped = Nx.tidy_all make in
  Check.int ~expected:before (Probe.live_bytes ());
  List.iter (dead "each") escaped

let () =
  Check.test "it keeps nothing alive" @@ fun () ->
  let before = System.live_bytes () in
  Nx.tidy_all @@ fun () ->
  for _ = 1 to 1000 do
    ignore (Nx.create Uint8 [| 1000 |])
  done;
  Check.int ~expected:before (System.live_bytes ())

let () =
  Check.test "pending work keeps its bytes, and is not awaited" @@ fun () ->
  let dst = Nx.zeros Int16 [| 4 |] in
  let work = Nx.Work.start ~written:[ Any dst ] ~read:[] in
  Nx.tidy_all (fun () -> Nx.transfer_async ~src:(fresh ()) ~dst);
  Nx.Work.finish work;
  whole dst

let () =
  Check.test "keeping what a hold lent keeps the lender" @@ fun () ->
  whole @@ Nx.tidy_all
  @@ fun () ->
  let a = fresh () in
  ignore
    (Nx.Claim.exclusive a.buffer (fun lent -> Nx.keep (Nx.v Int16 a.layout lent)));
  a

let () =
  Check.test "also if what it lent is itself held" @@ fun () ->
  whole @@ Nx.tidy_all
  @@ fun () ->
  let a = fresh () in
  let keep lent _ = Nx.keep (Nx.v Int16 a.layout lent) in
  ignore
    (Nx.Claim.exclusive a.buffer (fun lent -> Nx.Claim.exclusive lent (keep lent)));
  a

let continue rest = Effect.Deep.continue rest ()

let () =
  Check.test "memory that is held exclusively is spared" @@ fun () ->
  let a, rest =
    Nx.tidy_all @@ fun () ->
    let a = fresh () in
    (a, paused (fun f -> Option.get (Nx.Claim.exclusive a.buffer (fun _ -> f ()))))
  in
  continue rest;
  whole a

let () =
  Check.test "an effect suspends it" @@ fun () ->
  [
    continue;
    (fun rest -> Effect.Deep.discontinue rest Exit);
    (fun rest -> Thread.join (Thread.create continue rest));
    (fun rest -> Domain.join (Domain.spawn (fun () -> continue rest)));
  ]
  |> List.iter @@ fun resume ->
     let made = ref [] in
     let make () = made := fresh () :: !made in
     let rest =
       paused @@ fun pause ->
       Nx.tidy_all @@ fun () ->
       make ();
       Nx.tidy_all (fun () ->
           make ();
           (try pause () with Exit -> ());
           make ());
       make ()
     in
     let meanwhile = fresh () in
     List.iter whole !made;
     resume rest;
     Check.int ~expected:4 (List.length (List.filter Arrays.is_dead !made));
     whole meanwhile

let () =
  Check.test "an effect that nothing handles is raised where it was performed"
  @@ fun () ->
  dead "the array" @@ Nx.tidy_all
  @@ fun () ->
  match Effect.perform Pause with
  | () -> Check.fail "it was handled"
  | exception Effect.Unhandled Pause -> fresh ()

let () =
  Check.test "an abandoned one frees nothing that is reachable" @@ fun () ->
  let made = ref (fresh ()) in
  ignore
    (paused (fun pause ->
         Nx.tidy_all (fun () ->
             made := fresh ();
             pause ())));
  System.collect ();
  whole !made

let () =
  Check.test "a raising handler leaves the thread outside it" @@ fun () ->
  let before = Sys.signal Sys.sigalrm (Signal_handle (fun _ -> raise Sys.Break)) in
  let a = fresh () in
  let body () =
    ignore (Nx.copy a);
    Nx.Claim.shared [ a.buffer ] (fun () -> Effect.perform Pause)
  in
  for round = 1 to 1000 do
    let later =
      Nx.tidy_all @@ fun () ->
      (try
         let it_value = float (20 + (round mod 50)) *. 1e-6 in
         ignore (Unix.setitimer ITIMER_REAL { it_interval = 0.; it_value });
         while true do
           try Nx.tidy_all body with effect Pause, k -> continue k
         done
       with Sys.Break -> ());
      fresh ()
    in
    Check.unclaimed a;
    (* It would belong to the inner tidy, if the thread were still in that. *)
    dead "what is made after the interruption" later
  done;
  Sys.set_signal Sys.sigalrm before

let () = Check.run ()
