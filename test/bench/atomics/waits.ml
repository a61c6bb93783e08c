(* How soon a wait for pending work ends, in a program with a large heap. *)

module Nx = Nx_array

let seconds_since start = float (Clock.now () - start) /. 1e9
let pending a = Nx.Work.start ~written:[ Any a ] ~read:[]
let wait a = ignore (Nx.get a [||] : int)

(* The time from [action], in another domain after [delay], to the wait's end. *)
let lag action ~delay =
  let a = Nx.zeros Uint8 [||] in
  let work = pending a and due = Clock.now () + int_of_float (delay *. 1e9) in
  let act () =
    ignore (Unix.sigprocmask SIG_BLOCK [ Sys.sigint ]);
    Unix.sleepf delay;
    action work
  in
  let actor = Domain.spawn act in
  (try wait a with Sys.Break -> ());
  let lag = seconds_since due in
  Domain.join actor;
  Nx.Work.finish work;
  lag

(* The floor: the same for a wait that the standard library ends. *)
let semaphore_lag ~delay =
  let semaphore = Semaphore.Binary.make false in
  let due = Clock.now () + int_of_float (delay *. 1e9) in
  let actor =
    Domain.spawn (fun () ->
        Unix.sleepf delay;
        Semaphore.Binary.release semaphore)
  in
  Semaphore.Binary.acquire semaphore;
  let lag = seconds_since due in
  Domain.join actor;
  lag

let report name lag =
  let lags = List.init 20 (fun k -> lag ~delay:(0.3 +. (0.047 *. float k))) in
  Printf.printf "%s ends a wait after %.1f ms (median), %.1f ms at most\n%!" name
    (Clock.percentile 50 lags *. 1e3)
    (Clock.percentile 100 lags *. 1e3)

let dropped_work () =
  let a = Nx.zeros Uint8 [||] in
  let held = ref (Some (pending a)) in
  Gc.minor ();
  Sys.opaque_identity held := None;
  let start = Clock.now () in
  (try wait a with Nx.Lost _ -> ());
  Printf.printf "Dropped work is noticed after %.1f s\n%!" (seconds_since start)

let () =
  Sys.catch_break true;
  [ 0; 2000 ]
  |> List.iter @@ fun megabytes ->
     (* A list's cell takes 24 bytes. *)
     let heap = List.init megabytes (fun _ -> List.init 41_667 Fun.id) in
     Printf.printf "\nBeside %d MB of live OCaml values:\n" megabytes;
     report "A semaphore" semaphore_lag;
     report "The work's end" (lag Nx.Work.finish);
     report "Ctrl-C" (lag (fun _ -> Unix.kill (Unix.getpid ()) Sys.sigint));
     dropped_work ();
     ignore (Sys.opaque_identity heap)
