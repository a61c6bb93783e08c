(* A launch's verdict on one store, against every index that the store reaches.
*)

module K = Nx_array_kernel

type condition =
  | Compare of int * Index.t * Index.t
  | Both of condition * condition
  | Either of condition * condition
  | Not of condition

(* What surrounds the store. [Name], [Change] and [Loop] each add a leaf. *)
type step =
  | Name of Index.t
  | Change of Index.t * Index.t
  | Loop of Index.t * Index.t
  | When of condition
  | Unless of condition
  | Return_if of condition
  | In_helper

type case = { steps : step list; index : Index.t }

type launch = {
  grid : int array;
  group : int array;
  length : int;
  k : int;
}

let symbolic_leaves out k =
  K.[ global_id X; global_id X; global_id Y; local_id X; group_id X; k ]
  @ K.[ length out; grid_size X; group_size X; group_count X ]

let concrete_leaves { grid; group; length; k } x y =
  [ x; x; y; x mod group.(0); x / group.(0); k ]
  @ [ length; grid.(0); group.(0); (grid.(0) + group.(0) - 1) / group.(0) ]

let random_case random =
  let below n = Random.State.int random n in
  let rec from leaves ~is_mutable remaining =
    let any depth = Index.random random ~leaves ~depth in
    (* Conditions on the newest leaf, which is often the index, make proofs. *)
    let newest () = if below 3 > 0 then Index.leaf 0 else any 2 in
    let rec condition depth =
      match below (if depth = 0 then 3 else 7) with
      | 0 -> Compare (below 6, newest (), Index.constant (below 3))
      | 1 -> Compare (below 6, newest (), Index.leaf (leaves - 4))
      | 2 -> Compare (below 6, any 1, newest ())
      | 3 | 4 -> Both (condition (depth - 1), condition (depth - 1))
      | 5 -> Either (condition (depth - 1), condition (depth - 1))
      | _ -> Not (condition (depth - 1))
    in
    if remaining = 0 then { steps = []; index = newest () }
    else
      let step, added =
        match below 11 with
        | 0 | 1 | 2 -> (Name (any 3), 1)
        | 3 | 4 -> (Loop (any 1, any 1), 1)
        | 5 -> (Change (any 0, any 1), 1)
        | 6 | 7 -> (When (condition 2), 0)
        | 8 -> (Unless (condition 2), 0)
        | 9 when not is_mutable -> (In_helper, 0)
        | _ -> (Return_if (condition 1), 0)
      in
      let is_mutable =
        is_mutable || match step with Change _ -> true | _ -> false
      in
      let rest = from (leaves + added) ~is_mutable (remaining - 1) in
      { rest with steps = step :: rest.steps }
  in
  from 10 ~is_mutable:false (below 5)

let kernel_of { steps; index } =
  let open K in
  kernel "case" (output "out" i32 @-> value "k" i32 @-> nil) @@ fun out k ->
  let rec test leaves = function
    | Compare (op, a, b) ->
        List.nth [ ( < ); ( <= ); ( > ); ( >= ); ( = ); ( <> ) ] op
          (Index.build leaves a) (Index.build leaves b)
    | Both (a, b) -> test leaves a && test leaves b
    | Either (a, b) -> test leaves a || test leaves b
    | Not a -> not (test leaves a)
  in
  let rec body leaves steps =
    let build = Index.build leaves in
    match steps with
    | [] -> out.%(build index) <- int 1
    | Name e :: rest -> ( let* ) (build e) (fun x -> body (x :: leaves) rest)
    | Change (a, b) :: rest ->
        let& x = build a in
        seq [ x := build b; body (!x :: leaves) rest ]
    | Loop (a, b) :: rest ->
        for_ (build a) (build b) (fun i -> body (i :: leaves) rest)
    | When c :: rest -> when_ (test leaves c) (body leaves rest)
    | Unless c :: rest -> if_ (test leaves c) unit (body leaves rest)
    | Return_if c :: rest ->
        seq [ when_ (test leaves c) return; body leaves rest ]
    | In_helper :: rest -> helper "inner" nil (body leaves rest)
  in
  body (symbolic_leaves out k) steps

exception Returned
exception Too_long

let reached { steps; index } launch =
  let found = ref [] in
  let rec test leaves = function
    | Compare (op, a, b) ->
        List.nth [ ( < ); ( <= ); ( > ); ( >= ); ( = ); ( <> ) ] op
          (Index.evaluate leaves a) (Index.evaluate leaves b)
    | Both (a, b) -> test leaves a && test leaves b
    | Either (a, b) -> test leaves a || test leaves b
    | Not a -> not (test leaves a)
  in
  let rec call leaves steps = try body leaves steps with Returned -> ()
  and body leaves steps =
    let value = Index.evaluate leaves in
    match steps with
    | [] -> found := value index :: !found
    | (Name e | Change (_, e)) :: rest -> body (value e :: leaves) rest
    | Loop (a, b) :: rest ->
        if value b - value a > 30 then raise Too_long;
        for i = value a to value b - 1 do
          body (i :: leaves) rest
        done
    | When c :: rest -> if test leaves c then body leaves rest
    | Unless c :: rest -> if not (test leaves c) then body leaves rest
    | Return_if c :: rest ->
        if test leaves c then raise Returned else body leaves rest
    | In_helper :: rest -> call leaves rest
  in
  for x = 0 to launch.grid.(0) - 1 do
    for y = 0 to launch.grid.(1) - 1 do
      call (concrete_leaves launch x y) steps
    done
  done;
  !found

let random_launch random =
  let upto n = 1 + Random.State.int random n in
  {
    grid = [| upto 9; upto 3 |];
    group = [| upto 4; upto 2 |];
    length = upto 24 - 1;
    k = Sample.pick random [ 0; 1; 2; 3; 5; -1; -4; 0x7FFF_FFFF; -0x8000_0000 ];
  }

type verdict = Proved | Checked | Refused

let margin = 8

(* The array lies in the middle of [whole], so a stray store would show. *)
let with_arguments launch f =
  let whole = Kit.zeros (launch.length + (2 * margin)) in
  let out =
    Nx_array.slice ~axis:0 ~start:margin ~stop:(margin + launch.length) whole
  in
  f whole [ K.Array out; Int launch.k ]

let verdict kernel ({ grid; group; _ } as launch) =
  with_arguments launch @@ fun _ arguments ->
  match K.proved kernel ~grid ~group arguments with
  | [ true ] -> Proved
  | _ -> Checked
  | exception Invalid_argument why when Check.contains why "would reach" ->
      Refused

(* Calls [f] on each launch whose store is reached, after judging its verdict.
*)
let each_launch ~cases f =
  Sample.repeat cases @@ fun random ->
  let case = random_case random in
  let kernel = kernel_of case in
  for _ = 1 to 4 do
    let launch = random_launch random in
    match reached case launch with
    | exception Too_long -> ()
    | indices ->
        let is_safe =
          List.for_all (fun i -> 0 <= i && i < launch.length) indices
        in
        let verdict = verdict kernel launch in
        if
          (verdict = Proved && not is_safe) || (verdict = Refused && is_safe)
        then
          Check.fail "wrong verdict, with k = %d and %d elements, on\n%s"
            launch.k
            launch.length (K.source C kernel).text;
        if indices <> [] then f case kernel launch verdict ~is_safe indices
  done

let () =
  Check.test "what is proved is inside, and what is refused is outside"
  @@ fun () ->
  let verdicts = ref [] in
  each_launch ~cases:20_000 (fun _ _ _ verdict ~is_safe:_ _ ->
      verdicts := verdict :: !verdicts);
  [ Proved; Checked; Refused ]
  |> List.iter @@ fun wanted ->
     Check.that "each verdict is common"
       (List.length (List.filter (( = ) wanted) !verdicts) > 2000)

let () =
  Check.test "a run stores where the reference does, and nowhere else"
  @@ fun () ->
  let proved_runs = ref 0 and faulty_runs = ref 0 in
  each_launch ~cases:2000 (fun case kernel launch verdict ~is_safe indices ->
      let runs = if verdict = Proved then proved_runs else faulty_runs in
      let is_varied = List.length (List.sort_uniq compare indices) > 3 in
      if (verdict = Proved || (verdict = Checked && not is_safe))
         && is_varied && List.length case.steps > 1 && !runs < 12
      then (
        incr runs;
        with_arguments launch @@ fun whole arguments ->
        let run () =
          K.launch kernel ~grid:launch.grid ~group:launch.group arguments
        in
        if is_safe then run ()
        else Check.invalid ~saying:[ "out of bounds" ] run;
        let is_marked i = 0 <= i && i < launch.length && List.mem i indices in
        let marks = Kit.to_ints whole in
        Check.ints marks
          ~expected:
            (Array.mapi (fun p _ -> Bool.to_int (is_marked (p - margin)))
               marks)));
  Check.ints ~expected:[| 12; 12 |] [| !proved_runs; !faulty_runs |]

let () = Check.run ()
