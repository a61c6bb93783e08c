(* Steps on arrays that all the workers race for.

   Every element of such an array holds its tag, and writers write only that,
   except inside an exclusive hold. So whatever is admitted must read the tag:
   anything else is freed memory, or a hold that did not exclude. *)

module Nx = Nx_array

type tagged = { array : (int, Bigarray.int16_signed_elt) Nx.t; tag : int }

type t = {
  slots : tagged Atomic.t array;
  (* Some of the arrays that were in a slot. The rest are collected. *)
  history : Nx.Buffer.t list Atomic.t;
  (* Incremented with plain reads and writes, by one work after another. *)
  by_works : (int, Bigarray.int16_signed_elt) Nx.t;
  (* A nibble for each worker, incremented atomically. *)
  by_atomics : (int, Nx.Dtype.uint4_elt) Nx.t;
  works : int Atomic.t;
  atomics : int array;
}

let scribble = -1

let rec remember t tagged =
  let before = Atomic.get t.history in
  let after = Nx.buffer tagged.array :: before in
  if tagged.tag land 1 = 0 || Atomic.compare_and_set t.history before after then
    tagged
  else remember t tagged

(* The sizes keep the lock, release it, and use the pool and the reaper. *)
let make w =
  let size =
    if Worker.below w 12 = 0 then 600_000 else Worker.pick w [ 8; 9000 ]
  in
  let tag = 1 + Worker.below w 30_000 in
  let over buffer = Nx.v Int16 (Nx.Layout.contiguous [| size |]) buffer in
  let array =
    match Worker.below w 6 with
    | 0 -> over (C_services.wrap (2 * size) true)
    | 1 ->
        Nx.of_bigarray
          (Bigarray.Genarray.create Int16_signed C_layout [| size |])
    | _ -> Nx.create Int16 [| size |]
  in
  Nx.Ops.fill array tag;
  { array; tag }

let create w ~workers =
  {
    slots = Array.init 3 (fun _ -> Atomic.make (make w));
    history = Atomic.make [];
    by_works = Nx.zeros Int16 [||];
    by_atomics = Nx.zeros Uint4 [| workers |];
    works = Atomic.make 0;
    atomics = Array.make workers 0;
  }

let size a = Nx.Layout.numel (Nx.layout a)

let holds tag a =
  Check.int ~expected:tag (Nx.get (Nx.Ops.min a) [||]);
  Check.int ~expected:tag (Nx.get (Nx.Ops.max a) [||])

let in_c w { array; tag } =
  let count = if size array > 9000 then 1 else 1 + Worker.below w 60 in
  match C_services.try_read_each (Array.make count (Nx.Any array)) with
  | Total total -> Check.int ~expected:(count * tag * size array) total
  | Answer answer -> Nx.refused "total" answer []
  | Raised exn -> raise exn

let exclusive w { array; tag } =
  ignore @@ Nx.Claim.exclusive (Nx.buffer array)
  @@ fun lent ->
  let lent = Nx.v Int16 (Nx.layout array) lent in
  holds tag lent;
  Worker.shield w;
  Nx.Ops.fill lent scribble;
  Worker.dawdle w;
  holds scribble lent;
  Nx.Ops.fill lent tag;
  Worker.count w "together: held exclusively"

let export w { array; tag } =
  let all = Bigarray.array1_of_genarray (Nx.to_bigarray Int16_signed array) in
  let part = Bigarray.Array1.sub all (size array - 4) 4 in
  Worker.dawdle w;
  Check.int ~expected:tag part.{3};
  holds tag (Nx.of_bigarray (Bigarray.genarray_of_array1 part))

let atomic w { array; tag } =
  Nx.Atomic.with_ array @@ fun h ->
  Worker.dawdle w;
  Check.int ~expected:tag (Nx.Atomic.exchange h (size array - 1) tag)

let work w { array; tag } =
  let part = Nx.slice ~axis:0 ~start:(Worker.below w (size array)) array in
  let work = Nx.Work.start ~written:[ Any part ] ~read:[] in
  Worker.shield w;
  Worker.dawdle w;
  holds tag (Nx.Work.view work part);
  match Worker.below w 100 with
  | 0 -> () (* Dropped: a collection fails it. *)
  | n when n < 10 -> Nx.Work.fail work "on purpose"
  | _ -> Nx.Work.finish work

(* Either end may be freed, or its arena end, while the copy is pending. *)
let fetch w { array = src; tag } =
  let outlived =
    Nx.Arena.with_ ~bytes:(2 * size src) @@ fun arena ->
    let dst = Nx.Arena.create arena Int16 (Nx.shape src) in
    Nx.transfer_async ~src ~dst;
    if Worker.below w 2 = 0 then holds tag dst;
    dst
  in
  Check.that "it died with its arena"
    (Nx.Buffer.dead (Nx.buffer outlived) <> None)

let store { array = dst; tag } =
  let src = Nx.full Int16 (Nx.shape dst) tag in
  Nx.transfer_async ~src ~dst;
  Nx.Buffer.free (Nx.buffer src)

let stream w { array; tag } =
  let team = if Worker.below w 20 = 0 then 2 else 1 in
  let pass = Worker.pick w Nx.Stream.[ iter; update ] in
  pass ~team ~chunk_bytes:(size array / 2) array (fun ~first:_ -> holds tag)

let count_by_work t w =
  let work = Nx.Work.start ~written:[ Any t.by_works ] ~read:[] in
  Worker.shield w;
  let counter = Nx.Work.view work t.by_works in
  let before = Nx.get counter [||] in
  Worker.dawdle w;
  Nx.set counter [||] (before + 1);
  Nx.Work.finish work;
  Atomic.incr t.works

let count_atomically t w =
  Nx.Atomic.with_ t.by_atomics @@ fun h ->
  Worker.shield w;
  let k = Worker.index w in
  Check.int ~expected:(t.atomics.(k) land 15) (Nx.Atomic.fetch_add h k 1);
  t.atomics.(k) <- t.atomics.(k) + 1

let start t w =
  let on_slot run () =
    let slot = t.slots.(Worker.below w (Array.length t.slots)) in
    let tagged = Atomic.get slot in
    let replace fresh =
      ignore (Atomic.compare_and_set slot tagged (remember t fresh))
    in
    let outcome = Worker.attempt w (fun () -> run replace tagged) in
    Worker.count w ("together: " ^ Worker.describe outcome);
    match outcome with
    | Returned () | Interrupted | Refused Held_exclusive -> ()
    | Refused Dead_buffer ->
        Check.that "it is dead"
          (Nx.Buffer.dead (Nx.buffer tagged.array) <> None);
        replace (make w)
    | Lost -> replace (make w)
    | Refused _ -> Check.fail "%s" (Worker.describe outcome)
  in
  let using run = on_slot (fun _ -> run) in
  let counting run () =
    match Worker.attempt w (fun () -> run t w) with
    | Returned () | Interrupted -> ()
    | outcome -> Check.fail "%s" (Worker.describe outcome)
  in
  let donate replace { array; tag } =
    Nx.donate ~why:"donated" array
    |> Option.iter (fun array ->
           Worker.shield w;
           Worker.count w "together: donated";
           replace { array; tag })
  in
  let claimed { array; tag } =
    Nx.Claim.shared [ Nx.buffer array ] @@ fun () ->
    Worker.dawdle w;
    Check.that "a claim keeps holds out"
      (Nx.Claim.exclusive (Nx.buffer array) ignore = None);
    Check.int ~expected:tag (Nx.get array [| 0 |])
  in
  let concat { array; tag } =
    let piece = Nx.slice ~axis:0 ~start:(-3) array in
    holds tag (Nx.Ops.concat ~axis:0 (List.init 50 (Fun.const piece)))
  in
  (* Other workers get a temporary, and are using it as it is freed. *)
  let lend_temporary replace _ =
    (if Worker.uses_tidy then Nx.tidy_all else fun f -> f ()) @@ fun () ->
    let temporary = make w in
    Worker.shield w;
    replace temporary;
    Worker.dawdle w
  in
  let seldom run tagged = if Worker.below w 3 = 0 then run tagged in
  [
    ("shared reduce", using (fun { array; tag } -> holds tag array));
    ("shared copy", using (fun { array; tag } -> holds tag (Nx.copy array)));
    ("shared fill", using (fun { array; tag } -> Nx.Ops.fill array tag));
    ( "shared in place",
      using (fun { array; _ } ->
          ignore (Nx.Ops.minimum ~out:array array array)) );
    ("shared concat", using concat);
    ("shared C kernel", using (in_c w));
    ("shared claim", using claimed);
    ("shared exclusive", using (exclusive w));
    ("shared export", using (seldom (export w)));
    ("shared atomic", using (atomic w));
    ("shared work", using (work w));
    ("shared fetch", using (fetch w));
    ("shared store", using store);
    ("shared stream", using (stream w));
    ("shared donate", on_slot donate);
    ("shared temporary", on_slot lend_temporary);
    ("shared keep", using (fun { array; _ } -> ignore (Nx.keep array)));
    ( "shared free",
      using (seldom (fun { array; _ } -> Nx.Buffer.free (Nx.buffer array))) );
    ("count by work", counting count_by_work);
    ("count atomically", counting count_atomically);
  ]

let check_totals t =
  Check.int ~expected:(Atomic.get t.works) (Nx.get t.by_works [||]);
  Check.ints
    ~expected:(Array.map (fun n -> n land 15) t.atomics)
    (Nx.to_array t.by_atomics)

let buffers t =
  (Nx.buffer t.by_works :: Nx.buffer t.by_atomics :: Atomic.get t.history)
  @ List.map
      (fun slot -> Nx.buffer (Atomic.get slot).array)
      (Array.to_list t.slots)
