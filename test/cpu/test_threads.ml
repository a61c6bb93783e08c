(* The thread pool: its size, and the same results from any size. *)

open Arrays

let test = Check.test
let large = lazy (noise ~seed:1 [| 1201; 1003 |])

(* Jobs that are large enough to be split, and whose sums show their order. *)
let results a =
  let cube = Nx.reshape [| 1201; 17; 59 |] a in
  [
    Ops.sum Float32 a;
    Ops.sum ~axes:[ 0 ] Float32 a;
    Ops.sum ~axes:[ 1 ] Float32 a;
    Ops.sum Float32 (Nx.slice ~axis:1 ~step:(-2) a);
    Ops.sum ~axes:[ 0; 2 ] Float32 cube;
    Ops.sum ~axes:[ 0; 1 ] Float32 (Ops.cast Bfloat16 cube);
    Ops.max ~axes:[ 0 ] a;
    Ops.div (Nx.transpose a) (Nx.index ~axis:1 0 a);
    Ops.concat ~axis:1 [ a; a ];
  ]

let expected = lazy (with_threads 1 (fun () -> results (Lazy.force large)))
let agrees a = List.for_all2 Nx.equal (Lazy.force expected) (results a)

(* This program, run again with [--threads], prints its thread counts. *)
let () =
  if Array.mem "--threads" Sys.argv then (
    let running () =
      if Sys.file_exists "/proc/self/task" then
        Array.length (Sys.readdir "/proc/self/task")
      else 0
    in
    let a = Nx.create Float32 [| 1 lsl 22 |] and at_start = running () in
    ignore (Ops.neg (Nx.slice ~axis:0 ~stop:100 a));
    let after_small = running () in
    Ops.fill a 1.;
    Printf.printf "%d %d %d\n" (Nx.threads ()) (after_small - at_start)
      (running () - at_start);
    exit 0)

let started_with prefix =
  let command = Filename.quote_command Sys.executable_name [ "--threads" ] in
  let output = Unix.open_process_in (prefix ^ " " ^ command ^ " 2>&1") in
  let text = In_channel.input_all output in
  Check.that text (Unix.close_process_in output = WEXITED 0);
  text

let () =
  test "NX_ARRAY_THREADS sets the count, or is reported" @@ fun () ->
  Check.that "3 is taken"
    (String.starts_with ~prefix:"3 " (started_with "NX_ARRAY_THREADS=3"));
  List.iter
    (fun bad ->
      let text = started_with ("NX_ARRAY_THREADS=" ^ bad) in
      Check.that text (Check.contains text "ignoring NX_ARRAY_THREADS"))
    [ "0"; "many"; "1025" ]

let () =
  if Sys.file_exists "/proc/self/status" then (
    test "threads start on first use" (fun () ->
        Check.string ~expected:"3 0 2\n" (started_with "NX_ARRAY_THREADS=3"));
    test "the count follows the cores that the process may use" @@ fun () ->
    let first_core = System.status "Cpus_allowed_list" in
    let prefix = Printf.sprintf "NX_ARRAY_THREADS= taskset -c %d" in
    Check.string ~expected:"1 0 0\n" (started_with (prefix first_core)))

let scattered ~among count =
  let steps = Nx.arange ~step:7919 Int64 (7919 * count) in
  Ops.rem steps (Nx.scalar Int64 (Int64.of_int among))

let () =
  test "threads share a take of transposed slices" @@ fun () ->
  let table = Nx.swap_axes 1 2 (iota Int32 [| 50; 33; 35 |]) in
  let indices = scattered ~among:50 1501 in
  let expected = Ops.take ~axis:0 ~indices (Nx.copy table) in
  with_threads 7 @@ fun () ->
  Check.that "it is the take of a copy"
    (Nx.equal expected (Ops.take ~axis:0 ~indices table))

let () =
  test "threads own parts of a large scatter's rows" @@ fun () ->
  let len = 3_500_000 and count = 200_000 in
  let indices = Nx.unsqueeze ~axis:0 (scattered ~among:len count) in
  let src = iota Int32 [| 2; count |] in
  let result view threads =
    let table = view (Nx.zeros Int32 [| 2; len |]) in
    with_threads threads (fun () ->
        Ops.scatter ~combine:`Add ~axis:1 ~indices ~src table);
    table
  in
  [ Fun.id; (fun a -> Nx.slice ~axis:1 ~step:(-1) a) ]
  |> List.iter @@ fun view ->
     Check.that "it is as on one" (Nx.equal (result view 1) (result view 7))

let () =
  test "set_threads checks its range" @@ fun () ->
  with_threads 5 @@ fun () ->
  List.iter
    (fun n -> Check.invalid ~saying:[ "1024" ] (fun () -> Nx.set_threads n))
    [ 0; -1; 1025 ];
  Check.int ~expected:5 (Nx.threads ())

let () =
  test "any thread count gives the same bits" @@ fun () ->
  List.iter
    (fun n ->
      Check.that
        (Printf.sprintf "%d threads agree with one" n)
        (with_threads n (fun () -> agrees (Lazy.force large))))
    [ 2; 3; 7; 16 ]

let () =
  test "any thread count gives the same sub-byte cast" @@ fun () ->
  Sample.repeat 1 @@ fun random ->
  let a = Sample.array random Float16 (Nx.Layout.contiguous [| 1501; 1203 |]) in
  let cast_with n =
    with_threads n @@ fun () ->
    Check.int ~expected:n (Nx.threads ());
    Ops.cast Float4_e2m1fn (Nx.transpose a)
  in
  let expected = cast_with 1 in
  [ 5; 2 ]
  |> List.iter (fun n -> Check.that "equal" (Nx.equal expected (cast_with n)))

(* Before any domain is spawned, after which OCaml forbids a fork. *)
let () =
  test "the pool works in a forked child, and in its child" @@ fun () ->
  let rec survives generations () =
    Check.that "it agrees with one thread" (agrees (Lazy.force large));
    if generations > 0 then System.passes_in_child (survives (generations - 1))
  in
  with_threads 4 @@ fun () ->
  survives 2 ();
  survives 0 ()

let () =
  test "a parallel copy, a fork, and the same copy" @@ fun () ->
  with_threads 4 @@ fun () ->
  let a = Nx.full Int32 [| 4 lsl 20 |] 7l in
  let copy () = Check.that "equal" (Nx.equal a (Nx.copy a)) in
  copy ();
  System.passes_in_child copy;
  copy ()

let () =
  test "a signal handler that raises leaves no claim" @@ fun () ->
  let a = Lazy.force large in
  for _ = 1 to 10 do
    System.interrupted (fun () ->
        while true do
          ignore (results a)
        done);
    Check.unclaimed a
  done

let () =
  test "several domains share the pool" @@ fun () ->
  let a = Lazy.force large in
  ignore (Lazy.force expected);
  with_threads 3 @@ fun () ->
  System.in_domains 4 @@ fun _ ->
  for _ = 1 to 4 do
    Check.that "a domain agrees with one thread" (agrees a)
  done

let () = Check.run ()
