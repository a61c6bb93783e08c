(* Steps on arrays that only one worker has, so that the model is exact. After
   each, the answer and every element are the predicted ones, and no claim is
   left. An interrupted step has written everything or nothing. *)

module Nx = Nx_array
open Mirror

type 's state = {
  worker : Worker.t;
  dtype : (int, 's) Nx.Dtype.t;
  slots : 's Mirror.t array;
}

let below s = Worker.below s.worker
let any s = s.slots.(below s (Array.length s.slots))
let keep s m = s.slots.(below s (Array.length s.slots)) <- m

let wrap dtype n =
  let least = Nx.Dtype.min_value dtype in
  least + ((n - least) land (Nx.Dtype.max_value dtype - least))

let number s = wrap s.dtype (below s 65536)

let make worker dtype =
  let below = Worker.below worker in
  let shape = [| 1 + below 6; 1 + below 9 |] and x = wrap dtype (below 65536) in
  let count = shape.(0) * shape.(1) in
  let rising = Array.init count (fun i -> wrap dtype (x + i)) in
  match below 4 with
  | 0 -> fresh (Nx.zeros dtype shape) (Array.make count 0)
  | 1 -> fresh (Nx.full dtype shape x) (Array.make count x)
  | 2 -> fresh (Nx.of_array dtype shape rising) rising
  | _ ->
      let at i = rising.((i.(0) * shape.(1)) + i.(1)) in
      fresh (Nx.init dtype shape at) rising

(* The door's passes, by brute force. *)
let predict ?written read : Nx.answer =
  let is_dead m = m.memory.is_dead in
  let clashes out m = shares_a_byte out m && out.positions <> m.positions in
  match written with
  | Some out when is_dead out -> Dead_buffer
  | Some out when not out.is_writable -> Read_only
  | _ when List.exists is_dead read -> Dead_buffer
  | Some out when repeats out -> Repeated_elements
  | Some out when List.exists (clashes out) read -> Overlapping
  | _ -> Done

let check_memory { whole; values; is_dead; was_exported } =
  let buffer = Nx.buffer whole in
  Check.that "it is dead as predicted"
    (is_dead = (Nx.Buffer.dead buffer <> None));
  (* A copy that is still pending holds a claim by right. *)
  if not is_dead then Nx.Buffer.wait buffer Read_write;
  if not was_exported then Check.int ~expected:0 (Probe.claims buffer);
  if not is_dead then Check.ints ~expected:values (Nx.to_array whole)

(* Runs [call], which stores [written]'s values, and hands its result on. *)
let step s ?written read call on_result =
  let out = Option.map fst written in
  let answer = predict ?written:out read in
  let outcome = Worker.attempt s.worker call in
  Worker.count s.worker ("alone: " ^ Worker.describe outcome);
  let commit ~if_seen (out, values) =
    let all = after out values in
    if (not if_seen) || Nx.to_array out.memory.whole = all then
      out.memory.values <- all
  in
  (match outcome with
  | Returned result when answer = Done ->
      Option.iter (commit ~if_seen:false) written;
      on_result result
  | Refused refusal when refusal = answer -> ()
  | Interrupted ->
      if answer = Done then Option.iter (commit ~if_seen:true) written
  | _ ->
      Check.fail "%s, where the model says %s" (Worker.describe outcome)
        (Worker.describe
          (if answer = Done then Returned () else Refused answer)));
  List.iter (fun m -> check_memory m.memory) (Option.to_list out @ read)

let yields s read call values =
  step s read call (fun array ->
      Check.ints ~expected:values (Nx.to_array array);
      if Array.length values < 100 then keep s (fresh array values))

let writes s out values read call =
  step s ~written:(out, values) read call ignore

let view s =
  let m = any s in
  match below s 9 with
  | 0 | 1 -> transpose m
  | 2 | 3 -> reverse m
  | 4 | 5 | 6 -> columns ~start:(below s m.columns) ~step:(1 + below s 3) m
  | 7 -> repeat_row (below s m.rows) m
  | _ -> read_only m

(* Two matrices of one shape, which often share a memory. *)
let two s =
  let a = any s in
  let b = if below s 2 = 0 then any s else view { s with slots = [| a |] } in
  let fit = corner (min a.rows b.rows) (min a.columns b.columns) in
  (fit a, fit b)

let element s =
  let m = any s and x = number s in
  let i = below s m.rows and j = below s m.columns in
  let k = (i * m.columns) + j in
  let stored = values m in
  step s [ m ] (fun () -> Nx.get m.array [| i; j |])
    (Check.int ~expected:stored.(k));
  stored.(k) <- x;
  writes s m stored [] (fun () -> Nx.set m.array [| i; j |] x)

let fill_with s m call =
  let x = number s in
  writes s m (Array.map (Fun.const x) m.positions) [] (fun () -> call x)

let elementwise s =
  let a, b = two s in
  let kernel, f =
    Worker.pick s.worker
      Nx.Ops.[ (add, ( + )); (sub, ( - )); (mul, ( * )); (maximum, Int.max) ]
  in
  let result =
    Array.map2 (fun x y -> wrap s.dtype (f x y)) (values a) (values b)
  in
  if below s 3 = 0 then
    yields s [ a; b ] (fun () -> kernel ?out:None a.array b.array) result
  else
    writes s a result [ a; b ] (fun () -> kernel ~out:a.array a.array b.array)

let transfer s =
  let dst, src = two s in
  let transfer = Worker.pick s.worker Nx.[ transfer; transfer_async ] in
  writes s dst (values src) [ src ] (fun () ->
      transfer ~src:src.array ~dst:dst.array)

(* Each of these is a long way round to a copy. *)
let round_trip s =
  let m = any s and path = Worker.file s.worker in
  let through_string a =
    let a = Nx.copy a in
    Nx.v s.dtype (Nx.layout a) Nx.Buffer.(of_string (to_string (Nx.buffer a)))
  in
  let through_safetensors a =
    Nx.Safetensors.save path [ ("a", Any (Nx.Ops.cast Int32 a)) ];
    let mode = Worker.pick s.worker Nx.[ Copy; Map; Map_private; Open ] in
    let loaded = List.assoc "a" (Nx.Safetensors.load ~mode path) in
    Nx.Ops.cast s.dtype (Nx.copy (Nx.expect Int32 loaded))
  in
  let through_npy a =
    Nx.Npy.save path a;
    let mode = Worker.pick s.worker Nx.[ Copy; Map; Open ] in
    Nx.copy (Nx.expect s.dtype (Nx.Npy.load ~mode ~dtype:(Any s.dtype) path))
  in
  let through_npz a =
    Nx.Npy.save_npz ~compress:(below s 2 = 0) path [ ("a", Any a) ];
    Nx.expect s.dtype (List.assoc "a" (Nx.Npy.load_npz path))
  in
  let through_new_file src =
    Nx.Npy.write path Int16 (shape m) (fun dst ->
        Nx.Stream.map ~chunk_bytes:200 ~src ~dst (fun ~first:_ ~src ~dst ->
            ignore (Nx.Ops.cast ~out:dst Int16 src)));
    Nx.Ops.cast s.dtype (Nx.expect Int16 (Nx.Npy.load path))
  in
  let through_arena src =
    Nx.Arena.with_ ~bytes:4096 @@ fun arena ->
    let dst = Nx.Arena.create arena s.dtype (shape m) in
    Nx.transfer ~src ~dst;
    Nx.copy dst
  in
  let through_bits a =
    let bits = Nx.bitcast Bit a in
    Nx.bitcast s.dtype (Nx.Ops.where (Nx.Ops.cast Bool bits) bits bits)
  in
  let route =
    Worker.pick s.worker
      [
        Nx.copy;
        Nx.to_device Nx.Device.host;
        (fun a -> Nx.Ops.cast s.dtype (Nx.Ops.cast Float64 a));
        through_string;
        through_safetensors;
        through_npy;
        through_npz;
        through_new_file;
        through_arena;
        through_bits;
      ]
  in
  let scope =
    Worker.pick s.worker
      [
        (fun f -> f ());
        Nx.tidy;
        (fun f -> Nx.tidy (fun () -> Nx.copy (Nx.tidy f)));
        (fun f -> Nx.tidy_all (fun () -> Nx.keep (f ())));
      ]
  in
  let scope = if Worker.uses_tidy then scope else fun f -> f () in
  yields s [ m ] (fun () -> scope (fun () -> route m.array)) (values m)

let concat s =
  let a, b = two s in
  let pieces =
    List.init (1 + below s 40) (fun k -> if k land 1 = 0 then a else b)
  in
  yields s pieces
    (fun () -> Nx.Ops.concat ~axis:0 (List.map (fun m -> m.array) pieces))
    (Array.concat (List.map values pieces))

let sum s =
  let m = any s in
  step s [ m ]
    (fun () -> Int64.to_int (Nx.get (Nx.Ops.sum Int64 m.array) [||]))
    (Check.int ~expected:(Array.fold_left ( + ) 0 (values m)))

let whole_of m =
  { (fresh m.memory.whole m.memory.values) with memory = m.memory }

let atomic s =
  let m = whole_of (any s) and x = number s in
  let k = below s (m.rows * m.columns) and stored = values m in
  let old = stored.(k) in
  stored.(k) <- wrap s.dtype (old + x);
  step s ~written:(m, stored) []
    (fun () -> Nx.Atomic.with_ m.array (fun h -> Nx.Atomic.fetch_add h k x))
    (Check.int ~expected:old)

let in_door s =
  let m = any s in
  fill_with s m @@ fun x ->
  Nx.Claim.shared [ Nx.buffer m.array ] @@ fun () ->
  let fill () =
    Worker.dawdle s.worker;
    Nx.Ops.fill m.array x
  in
  Nx.check "door" (Nx.door ~written:[ Any m.array ] ~read:[] fill) []

let in_work s =
  let m = any s in
  fill_with s m @@ fun x ->
  let work = Nx.Work.start ~written:[ Any m.array ] ~read:[] in
  Worker.shield s.worker;
  let fill () =
    Nx.Ops.fill (Nx.Work.view work m.array) x;
    Nx.Work.finish work
  in
  if below s 8 > 0 then fill ()
  else
    let helper = Thread.create fill () in
    Nx.Buffer.wait (Nx.buffer m.array) Read;
    Thread.join helper

let exclusive s =
  let m = whole_of (any s) in
  if not m.memory.was_exported then
    fill_with s m @@ fun x ->
    Option.get @@ Nx.Claim.exclusive (Nx.buffer m.array)
    @@ fun lent ->
    Worker.dawdle s.worker;
    Check.that "the lender is held"
      (Nx.door ~written:[] ~read:[ Any m.array ] ignore = Held_exclusive);
    Nx.Ops.fill (Nx.v s.dtype (Nx.layout m.array) lent) x

let export s =
  let m = whole_of (any s) in
  m.memory.was_exported <- true;
  fill_with s m @@ fun x ->
  let bytes = Nx.Buffer.to_bigstring (Nx.buffer m.array) in
  let again =
    Nx.Buffer.of_bigstring Bigarray.Array1.(sub bytes 0 (dim bytes))
  in
  Worker.dawdle s.worker;
  Nx.Ops.fill (Nx.v s.dtype (Nx.layout m.array) again) x

let donate s =
  let m = whole_of (any s) in
  let call () =
    Worker.shield s.worker;
    Nx.donate ~why:"donated" m.array
  in
  step s [ m ] call @@ function
  | None -> Check.that "only an export stops a donation" m.memory.was_exported
  | Some heir ->
      m.memory.is_dead <- true;
      keep s (fresh heir m.memory.values)

let free s =
  let m = any s in
  Nx.Buffer.free (Nx.buffer m.array);
  m.memory.is_dead <- true;
  check_memory m.memory

let steps () =
  [
    ("make", fun s -> keep s (make s.worker s.dtype));
    ("make", fun s -> keep s (make s.worker s.dtype));
    ("view", fun s -> keep s (view s));
    ("get and set", element);
    ( "fill",
      fun s ->
        let m = any s in
        fill_with s m (Nx.Ops.fill m.array) );
    ("elementwise", elementwise);
    ("transfer", transfer);
    ("round trip", round_trip);
    ("round trip", round_trip);
    ("concat", concat);
    ("sum", sum);
    ("atomic", atomic);
    ("door", in_door);
    ("work", in_work);
    ("exclusive", exclusive);
    ("export", export);
    ("donate", donate);
    ("free", free);
  ]

let start worker =
  let with_dtype dtype =
    let s =
      { worker; dtype; slots = Array.init 6 (fun _ -> make worker dtype) }
    in
    List.map (fun (name, run) -> (name, fun () -> run s)) (steps ())
  in
  match Worker.below worker 4 with
  | 0 -> with_dtype Int16
  | 1 -> with_dtype Uint8
  | 2 -> with_dtype Int4
  | _ -> with_dtype Uint4
