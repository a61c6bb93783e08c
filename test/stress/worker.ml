type t = {
  random : Random.State.t;
  index : int;
  file : string;
  slot : int;
  tally : (string, int) Hashtbl.t;
}

exception Interrupt

let uses_tidy = Option.is_none (Sys.getenv_opt "NX_STRESS_NO_TIDY")

(* By thread. The ids of a round's threads are close together. The main thread
   outlives every round, so it has slot 0 to itself. *)
let is_exposed = Array.make 1024 false

let own_slot () =
  match Thread.id (Thread.self ()) with
  | 0 -> 0
  | id -> 1 + (id mod (Array.length is_exposed - 1))

let create ~seed ~index ~folder =
  {
    random = Random.State.make (Array.append seed [| index |]);
    index;
    file = Filename.concat folder (string_of_int index);
    slot = own_slot ();
    tally = Hashtbl.create 64;
  }

let index w = w.index
let file w = w.file
let below w n = Random.State.int w.random n
let pick w choices = Sample.pick w.random choices

let start_timer period =
  let interrupt _ =
    let slot = own_slot () in
    if is_exposed.(slot) then (
      is_exposed.(slot) <- false;
      raise Interrupt)
  in
  Sys.set_signal Sys.sigalrm (Signal_handle interrupt);
  ignore
    (Unix.setitimer ITIMER_REAL { it_interval = period; it_value = period })

type 'a outcome =
  | Returned of 'a
  | Refused of Nx_array.answer
  | Lost
  | Interrupted

let shield w = is_exposed.(w.slot) <- false

(* Handlers run only where code allocates, loops or calls the runtime, and
   nothing does between the end of [f] and [shield]. *)
let attempt w f =
  match
    is_exposed.(w.slot) <- true;
    f ()
  with
  | result ->
      shield w;
      Returned result
  | exception exn -> (
      shield w;
      match exn with
      | Interrupt -> Interrupted
      | Nx_array.Refused { answer; _ } -> Refused answer
      | Nx_array.Lost _ -> Lost
      | _ -> raise exn)

let dawdle w =
  match below w 40 with
  | 0 -> Gc.minor ()
  | 1 -> Thread.delay 1e-4
  | 2 | 3 | 4 -> Thread.yield ()
  | _ -> ignore (Sys.opaque_identity (List.init (below w 20) Fun.id))

let describe = function
  | Returned _ -> "returned"
  | Refused Dead_buffer -> "Dead_buffer"
  | Refused Held_exclusive -> "Held_exclusive"
  | Refused Overlapping -> "Overlapping"
  | Refused Repeated_elements -> "Repeated_elements"
  | Refused Read_only -> "Read_only"
  | Refused _ -> "another refusal"
  | Lost -> "Lost"
  | Interrupted -> "interrupted"

let count w what =
  let before = Option.value (Hashtbl.find_opt w.tally what) ~default:0 in
  Hashtbl.replace w.tally what (before + 1)

let tally w = List.of_seq (Hashtbl.to_seq w.tally)
