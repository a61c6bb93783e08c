open Check
open Passes
module Stream = Nx.Stream

let () =
  test "a team is spawned once, and meets between chunks" @@ fun () ->
  let a = counting [| 32; 2 |] and mutex = Mutex.create () and calls = ref [] in
  Stream.update ~chunk_bytes:(6 * 8) ~team:3 a (fun ~first chunk ->
      if first mod 6 = 4 then Unix.sleepf 0.005;
      increment chunk;
      Mutex.protect mutex (fun () ->
          calls := (first, rows chunk, Domain.self ()) :: !calls));
  ints ~expected:(Array.init 64 succ) (numbers a);
  let each f = List.rev_map f !calls in
  let chunks = each (fun (first, _, _) -> first / 6) in
  that "chunk after chunk" (chunks = List.sort compare chunks);
  that "even shares"
    (List.sort compare (each (fun (first, rows, _) -> (first, rows)))
    = List.init 15 (fun k -> (2 * k, 2)) @ [ (30, 1); (31, 1) ]);
  int ~expected:3
    (List.length (List.sort_uniq compare (each (fun (_, _, id) -> id))))

let () =
  test "members with sub-byte rows share no byte" @@ fun () ->
  let check (Nx.Dtype.Any dtype) width =
    let random = Random.State.make [| width |] in
    let layout = Nx.Layout.contiguous [| 101; width |] in
    let src = Sample.array random dtype layout in
    System.with_opened (Sample.array random dtype layout) @@ fun _ dst ->
    Stream.map ~chunk_bytes:13 ~team:3 ~src ~dst (fun ~first:_ ~src ~dst ->
        let copy lent =
          Nx.transfer ~src ~dst:(Nx.v dtype (Nx.layout dst) lent)
        in
        that "held alone" (Nx.Claim.exclusive (Nx.buffer dst) copy = Some ()));
    same_elements src dst
  in
  List.iter (check (Any Bit)) [ 1; 2; 3; 12; 21 ];
  List.iter (check (Any Int4)) [ 1; 3 ]

let () =
  test "an exception in any member stops them all" @@ fun () ->
  for failing = 0 to 11 do
    let a = counting [| 12 |] and furthest = Atomic.make 0 in
    let step ~first chunk =
      if first / 3 > failing / 3 then Atomic.set furthest first;
      Nx.Ops.fill chunk (-1l);
      if first = failing then failwith "stop"
    in
    failure ~saying:[ "stop" ] (fun () ->
        Stream.update ~chunk_bytes:12 ~team:3 a step);
    int ~expected:0 (Atomic.get furthest);
    unclaimed a;
    let row i = if i / 3 < failing / 3 then -1 else i in
    ints ~expected:(Array.init 12 row) (numbers a)
  done

let () =
  test "a team larger than a chunk's rows" @@ fun () ->
  let a = counting [| 2 |] in
  Stream.update ~team:max_int a (fun ~first:_ -> increment);
  ints ~expected:[| 1; 2 |] (numbers a)

(* The handler raises once for each pass, at a seeded moment that falls anywhere
   from before the spawns to after the joins. *)
let () =
  test "a signal at any moment leaves no claim, and hangs nobody" @@ fun () ->
  let a = counting [| 24 |] in
  Sys.set_signal Sys.sigalrm (Signal_handle (fun _ -> raise Sys.Break));
  Sample.repeat 100 (fun random ->
      let it_value = 1e-5 +. Random.State.float random 2e-3 in
      let team = 1 + Random.State.int random 3 in
      try
        ignore (Unix.setitimer ITIMER_REAL { it_interval = 0.; it_value });
        while true do
          Stream.update ~chunk_bytes:24 ~team a (fun ~first:_ -> increment)
        done
      with Sys.Break -> unclaimed a)

let () = run ()
