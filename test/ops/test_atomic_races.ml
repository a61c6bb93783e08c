(* The same races between processes and between domains. *)

module Nx = Nx_array
module A = Nx.Atomic

(* How some workers run at once, and get zeros that they all see. *)
type setting = {
  zeros : 'v 's. ('v, 's) Nx.Dtype.t -> int -> ('v, 's) Nx.t;
  together : int -> (int -> unit) -> unit;
}

let domains =
  let zeros dtype n = Nx.zeros dtype [| n |] in
  { zeros; together = System.in_domains }

let processes =
  let zeros dtype n =
    System.with_file (String.make (Nx.Dtype.bytes dtype n) '\000')
    @@ fun path ->
    Nx.v dtype (Nx.Layout.contiguous [| n |])
      (Nx.Buffer.map_file ~access:Read_write path)
  in
  { zeros; together = System.in_processes }

(* Sleeps now and then, since the thread that it waits for may have no core. *)
let spin_until holds =
  let spins = ref 0 in
  while not (holds ()) do
    incr spins;
    if !spins land 0xFFF = 0 then Unix.sleepf 1e-5
  done

let workers = 4

(* Runs [step handle worker i] for each [i] below [steps], all at once. *)
let race setting a steps step =
  let arrived = setting.zeros Uint8 1 in
  setting.together workers @@ fun worker ->
  A.with_ arrived (fun h ->
      ignore (A.fetch_add h 0 1);
      spin_until (fun () -> A.get h 0 = workers));
  A.with_ a @@ fun h ->
  for i = 0 to steps - 1 do
    step h worker i
  done

let counters setting () =
  let steps = 250_001 in
  let total = workers * steps in
  let count dtype one =
    let a = setting.zeros dtype 2 in
    race setting a steps (fun h _ _ -> ignore (A.fetch_add h 1 one));
    Nx.get a [| 1 |]
  in
  Check.int ~expected:total (Int64.to_int (count Int64 1L));
  Check.int ~expected:total (Int32.to_int (count Uint32 1l));
  Check.int ~expected:(total land 0xFFFF) (count Uint16 1);
  Check.int ~expected:(total land 0xFF) (count Uint8 1);
  Check.int ~expected:total (int_of_float (count Float32 1.))

let neighbours setting () =
  let steps = 200_003 in
  let nibbles = setting.zeros Uint4 workers in
  race setting nibbles steps (fun h worker i ->
      Check.int ~expected:(i land 15) (A.fetch_add h worker 1));
  Check.ints ~expected:(Array.make workers (steps land 15))
    (Nx.to_array nibbles);
  race setting (setting.zeros Bit workers) steps (fun h worker i ->
      if A.fetch_xor h worker true <> (i land 1 = 1) then
        Check.fail "a neighbour undid a store")

let spin_lock setting () =
  let steps = 20_000 and guarded = setting.zeros Int32 2 in
  race setting (setting.zeros Bit 1) steps (fun lock _ _ ->
      spin_until (fun () -> not (A.compare_and_swap lock 0 ~seen:false true));
      (* Each is written from the other, so that a stale read shows too. *)
      Nx.set guarded [| 0 |] (Int32.succ (Nx.get guarded [| 1 |]));
      Nx.set guarded [| 1 |] (Nx.get guarded [| 0 |]);
      A.set lock 0 false);
  Check.ints
    ~expected:(Array.make 2 (workers * steps))
    (Array.map Int32.to_int (Nx.to_array guarded))

(* Each side stores to its own flag, then loads the other's. Under sequential
   consistency, one of them sees the other's store. The sides keep within a
   batch of each other, and there is a pair of flags for each trial. *)
let store_buffering setting () =
  let trials = 200_000 and batch = 64 and line = 64 in
  let flags = setting.zeros Uint8 (2 * trials) in
  let seen = setting.zeros Uint8 (2 * trials) in
  let progress = setting.zeros Int32 line in
  let deadline = Unix.gettimeofday () +. 1. in
  setting.together 2 (fun side ->
      A.with_ flags @@ fun flags ->
      A.with_ progress @@ fun progress ->
      let loads = Array.make trials 0 and other = 1 - side in
      for trial = 0 to trials - 1 do
        if trial mod batch = 0 then (
          A.set progress (side * line / 2) (Int32.of_int trial);
          (* On a crowded machine, keeping in step would take minutes. *)
          if Unix.gettimeofday () < deadline then
            spin_until (fun () ->
                Int32.to_int (A.get progress (other * line / 2)) >= trial));
        A.set flags ((side * trials) + trial) 1;
        loads.(trial) <- A.get flags ((other * trials) + trial)
      done;
      Nx.transfer
        ~src:(Nx.of_array Uint8 [| trials |] loads)
        ~dst:(Nx.index ~axis:0 side (Nx.reshape [| 2; trials |] seen)));
  let either = Nx.Ops.max ~axes:[ 0 ] (Nx.reshape [| 2; trials |] seen) in
  Check.int ~expected:trials
    (Int64.to_int (Nx.get (Nx.Ops.sum Int64 either) [||]))

(* Processes first: a program that has spawned a domain cannot fork. *)
let () =
  List.iter
    (fun (between, setting) ->
      let test name f = Check.test (name ^ between) (f setting) in
      test "counters lose no update" counters;
      test "neighbours in a byte are not disturbed" neighbours;
      test "a spin lock guards plain elements" spin_lock;
      test "no store is buffered past a load" store_buffering)
    [ (", between processes", processes); (", between domains", domains) ]

let () =
  Check.test "a handle races with the end of its scope and of its array"
  @@ fun () ->
  let size = 1 lsl 21 in
  for _ = 1 to 20 do
    let a = Nx.full Uint8 [| size |] 7 and has_begun = Atomic.make false in
    let rec use h =
      Atomic.set has_begun true;
      match A.fetch_or h (size - 1) 0 with
      | 7 -> use h
      | other -> Check.fail "read %d from bytes that had gone back" other
      | exception Invalid_argument _ -> ()
    in
    let user =
      A.with_ a (fun h ->
          let user = Domain.spawn (fun () -> use h) in
          spin_until (fun () -> Atomic.get has_begun);
          Nx.Buffer.free (Nx.buffer a);
          user)
    in
    ignore (Probe.live_bytes ());
    Domain.join user
  done

let () = Check.run ()
