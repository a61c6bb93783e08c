type tree = Cell of string | Gap | Axis of tree list

(* An axis longer than twice this, and one more, shows only its two ends. *)
let edge = 4

(* Past this many elements the rest is a gap, however high the rank. *)
let most_cells = 4096

let shown extent =
  let from first count = List.init count (fun i -> Some (first + i)) in
  if extent <= (2 * edge) + 2 then from 0 extent
  else from 0 edge @ (None :: from (extent - edge) edge)

let tree a =
  let shape = Strided.shape a and cells = ref 0 in
  let index = Array.make (Array.length shape) 0 in
  let rec at axis =
    if axis = Array.length shape then (
      incr cells;
      Cell (Format.asprintf "%a" (Dtype.pp_value a.dtype) (Strided.get a index)))
    else Axis (along axis (shown shape.(axis)))
  and along axis = function
    | [] -> []
    | _ when !cells >= most_cells -> [ Gap ]
    | None :: rest -> Gap :: along axis rest
    | Some i :: rest ->
        index.(axis) <- i;
        let first = at (axis + 1) in
        first :: along axis rest
  in
  if Layout.numel a.layout = 0 then Axis [] else at 0

let rec width = function
  | Cell text -> String.length text
  | Gap -> 0
  | Axis trees -> List.fold_left (fun w tree -> max w (width tree)) 0 trees

let rec pp_tree width ppf = function
  | Cell text -> Format.fprintf ppf "%*s" width text
  | Gap -> Format.pp_print_string ppf "..."
  | Axis trees ->
      let pp_sep ppf () =
        match trees with
        | Axis _ :: _ -> Format.fprintf ppf ";@,"
        | _ -> Format.pp_print_string ppf "; "
      in
      Format.fprintf ppf "[@[<v>%a@]]"
        (Format.pp_print_list ~pp_sep (pp_tree width))
        trees

let contents (a : _ Strided.t) =
  let device = Strided.device a in
  match Buffer.dead a.buffer with
  | Some why -> Error ("dead: " ^ why)
  | None when not (Device.equal device Device.host) ->
      Error ("on " ^ Device.name device)
  | None -> (
      try Ok (tree a) with
      | Errors.Lost why -> Error ("lost: " ^ why)
      | Errors.Refused { answer = Held_exclusive; _ } -> Error "held exclusively"
      | Errors.Refused _ -> Error "dead")

let pp ppf (a : _ Strided.t) =
  let extents = List.map string_of_int (Array.to_list (Strided.shape a)) in
  Format.fprintf ppf "@[<v>%a [%s]" Dtype.pp a.dtype
    (String.concat "; " extents);
  (match contents a with
  | Ok tree -> Format.fprintf ppf "@,%a" (pp_tree (width tree)) tree
  | Error state -> Format.fprintf ppf " (%s)" state);
  Format.fprintf ppf "@]"
