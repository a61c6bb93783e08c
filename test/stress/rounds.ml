(* Usage: stress.exe [SECONDS [SEED [TIMER_SECONDS]]]

   In each round, two threads on each of four domains take random steps. The
   seed fixes their choices, though not how the system interleaves them. *)

let domains = 4
let threads = 2
let steps = 150

(* A run that never saw one of these has not tested what it should. *)
let wanted ~has_timer =
  let outcomes place names =
    List.map (( ^ ) place) (if has_timer then "interrupted" :: names else names)
  in
  outcomes "alone: "
    [ "Dead_buffer"; "Overlapping"; "Read_only"; "Repeated_elements" ]
  @ outcomes "together: "
      [ "Dead_buffer"; "Held_exclusive"; "Lost"; "donated"; "held exclusively" ]

let or_exit where f =
  try f ()
  with exn ->
    let trace = Printexc.get_backtrace () in
    Printf.printf "FAILED %s: %s\n%s%!" where (Printexc.to_string exn) trace;
    Unix._exit 1

let work shared ~where w =
  let choices = Alone.start w @ Together.start shared w in
  for _ = 1 to steps do
    let name, step = Worker.pick w choices in
    or_exit (where ^ ", " ^ name) step;
    Worker.count w "steps";
    match Worker.below w 400 with
    | 0 -> Gc.compact ()
    | 1 -> Nx_array.set_threads (1 + Worker.below w 4)
    | _ -> ()
  done

(* Copies that nobody waits for may still be running, so it allows some time. *)
let settles what left =
  let rec check tries =
    System.collect ();
    let left = left () in
    if left <> 0 then (
      if tries = 0 then Check.fail "%d %s are left" left what;
      Thread.delay 0.05;
      check (tries - 1))
  in
  check 100

(* Returns the tallies. *)
let race ~seed ~where folder =
  let workers = domains * threads in
  let worker index = Worker.create ~seed ~index ~folder in
  let shared = Together.create (worker workers) ~workers in
  let tallies = Array.make workers [] in
  let thread index =
    or_exit where @@ fun () ->
    let w = worker index in
    work shared ~where w;
    tallies.(index) <- Worker.tally w
  in
  let domain first () =
    Gc.set { (Gc.get ()) with minor_heap_size = 4096 };
    Printexc.record_backtrace true;
    List.init threads (fun k -> Thread.create thread (first + k))
    |> List.iter Thread.join
  in
  List.init domains (fun d -> Domain.spawn (domain (d * threads)))
  |> List.iter Domain.join;
  Together.check_totals shared;
  let buffers = Together.buffers shared in
  settles "claims" (fun () ->
      List.fold_left (fun n buffer -> n + Probe.claims buffer) 0 buffers);
  List.concat (Array.to_list tallies)

let open_files () =
  if Sys.file_exists "/dev/fd" then Array.length (Sys.readdir "/dev/fd") else 0

let round ~seed number =
  let where = Printf.sprintf "seed %d, round %d" seed number in
  or_exit where @@ fun () ->
  let files = open_files () in
  let tally = Check.with_folder (race ~seed:[| seed; number |] ~where) in
  settles "bytes" Probe.live_bytes;
  settles "open files" (fun () -> open_files () - files);
  tally

let main () =
  let argument k default parse =
    if k < Array.length Sys.argv then parse Sys.argv.(k) else default
  in
  let seconds = argument 1 5. float_of_string
  and seed = argument 2 1 int_of_string in
  let deadline = Unix.gettimeofday () +. seconds
  and totals = Hashtbl.create 32 in
  let total what = Option.value (Hashtbl.find_opt totals what) ~default:0 in
  let period = argument 3 2e-4 float_of_string in
  let wanted = wanted ~has_timer:(period > 0.) in
  let missing () = List.filter (fun what -> total what = 0) wanted in
  Printexc.record_backtrace true;
  Worker.start_timer period;
  let rounds = ref 0 in
  while Unix.gettimeofday () < deadline || (missing () <> [] && !rounds < 50) do
    incr rounds;
    List.iter
      (fun (what, n) -> Hashtbl.replace totals what (total what + n))
      (round ~seed !rounds)
  done;
  Worker.start_timer 0.;
  or_exit "coverage" (fun () ->
      List.iter (Check.fail "no step ended as %S") (missing ()));
  Printf.printf
    "stress: seed %d, %d rounds, %d steps, %d interrupted, no fault\n"
    seed !rounds (total "steps")
    (total "alone: interrupted" + total "together: interrupted")
