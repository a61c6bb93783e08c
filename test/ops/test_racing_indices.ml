(* Another domain changes the indices, the mask and the elements during each
   call. test/soak/racing_indices.sh runs this under valgrind. *)

module Nx = Nx_array
module Ops = Nx.Ops

let count = 20_000
let extent = 100

(* Calls [f] many times, while another domain calls [disturb]. *)
let racing disturb f =
  let is_over = Atomic.make false in
  let other =
    Domain.spawn (fun () ->
        let turn = ref 0 in
        while not (Atomic.get is_over) do
          disturb !turn;
          incr turn
        done)
  in
  let stop () =
    Atomic.set is_over true;
    Domain.join other
  in
  Fun.protect ~finally:stop (fun () -> List.iter f (List.init 150 Fun.id))

let all_are x a =
  Check.that "only the array's own elements"
    (Nx.get (Ops.all (Ops.equal a (Nx.scalar (Nx.dtype a) x))) [||])

(* Ones, between two margins of zeros. *)
let with_margins shape =
  let whole = Ops.pad [| (50, 50); (0, 0) |] 0l (Nx.full Int32 shape 1l) in
  (whole, Nx.slice ~axis:0 ~start:50 ~stop:(-50) whole)

let () =
  Check.test "indices that change" @@ fun () ->
  let indices = Nx.zeros Int64 [| count; 1 |] and passed = ref 0 in
  let wild = [| 100L; -101L; 0x7fff_ffffL; Int64.min_int; Int64.max_int |] in
  (* Mostly in range, so that many calls get past their check. *)
  let disturb turn =
    let place = [| turn * 7919 mod count; 0 |] in
    Nx.set indices place wild.(turn mod 5);
    Nx.set indices place 99L
  in
  racing disturb @@ fun turn ->
  let whole, a = with_margins [| extent; [| 1; 8; 40 |].(turn mod 3) |] in
  (try
     all_are 1l (Ops.take_along ~axis:0 ~indices a);
     Ops.scatter ~axis:0 ~indices ~src:(Nx.scalar Int32 2l) a;
     Ops.scatter ~combine:`Add ~axis:0 ~indices ~src:(Nx.scalar Int32 2l) a;
     incr passed
   with Invalid_argument _ -> ());
  Ops.fill a 0l;
  all_are 0l whole;
  Check.that "some calls pass" (turn < 149 || !passed > 0)

let () =
  Check.test "a mask that changes" @@ fun () ->
  let mask = Nx.zeros Bool [| count |] and _, a = with_margins [| count; 1 |] in
  racing (fun turn -> Ops.fill mask (turn mod 2 = 0)) @@ fun _ ->
  all_are 1l (Ops.compress ~axis:0 ~mask a);
  all_are 1l (Ops.take_along ~axis:0 ~indices:(Ops.nonzero mask) a)

let () =
  Check.test "elements that change" @@ fun () ->
  let a = Ops.sin (Nx.arange Float32 5000) and order = Nx.arange Int64 5000 in
  racing (fun _ -> ignore (Ops.neg ~out:a a)) @@ fun _ ->
  Check.that "a permutation" (Nx.equal order (Ops.sort (Ops.argsort a)));
  Check.ints ~expected:[| 10 |] (Nx.shape (fst (Ops.top_k 10 a)));
  let last =
    Ops.max
      (Ops.search_sorted ~sorted:a (Nx.slice ~axis:0 ~stop:99 (Ops.sort a)))
  in
  Check.that "inside the vector" (Nx.get last [||] <= 5000L)

let () = Check.run ()
