<?xml version="1.0" encoding="utf-8"?>
<annotations>
  <version>1.1</version>
  <meta>
    <task>
      <id></id>
      <name>train</name>
      <size>1</size>
      <mode>annotation</mode>
      <overlap></overlap>
      <start_frame>0</start_frame>
      <stop_frame>1</stop_frame>
      <frame_filter></frame_filter>
      <z_order>True</z_order>
      <labels>
        <label>
          <name>cup</name>
          <attributes>
          </attributes>
        </label>
        <label>
          <name>hose</name>
          <attributes>
          </attributes>
        </label>
        <label>
          <name>lid</name>
          <attributes>
          </attributes>
        </label>
      </labels>
    </task>
  </meta>
  <image id="0" name="a.png" width="64" height="48">
    <polygon label="cup" occluded="0" outside="0" keyframe="0" points="4.00,4.00;24.50,6.00;20.00,22.25;6.00,18.00" z_order="1">
    </polygon>
    <polygon label="hose" occluded="0" outside="0" keyframe="0" points="16.00,2.00;30.00,2.00;30.00,12.00;16.00,12.00" z_order="2" group_id="1">
    </polygon>
    <polygon label="hose" occluded="0" outside="0" keyframe="0" points="36.00,14.00;44.00,14.00;40.00,22.00" z_order="2" group_id="1">
    </polygon>
    <box label="hose" occluded="0" outside="0" keyframe="0" xtl="16.00" ytl="2.00" xbr="44.00" ybr="22.00" z_order="2" group_id="1">
    </box>
    <mask label="lid" occluded="0" outside="0" keyframe="0" rle="1611, 7, 55, 11, 52, 13, 50, 15, 48, 17, 47, 6, 5, 6, 46, 6, 7, 6, 45, 5, 9, 5, 45, 5, 9, 5, 45, 5, 9, 5, 45, 5, 9, 5, 45, 5, 9, 5, 45, 6, 7, 6, 46, 6, 5, 6, 47, 17, 48, 15, 50, 13, 52, 11, 55, 7, 302" left="0" top="0" width="64" height="48" z_order="3">
    </mask>
    <box label="lid" occluded="0" outside="0" keyframe="0" xtl="48.00" ytl="4.00" xbr="58.00" ybr="12.00" z_order="4">
    </box>
    <polygon label="cup" occluded="0" outside="0" keyframe="0" points="34.00,30.00;50.00,30.00;50.00,44.00;34.00,44.00" z_order="5" group_id="2">
    </polygon>
    <polygon label="lid" occluded="0" outside="0" keyframe="0" points="50.00,34.00;56.00,34.00;56.00,40.00;50.00,40.00" z_order="5" group_id="2">
    </polygon>
    <polyline label="hose" occluded="0" outside="0" keyframe="0" points="1.00,46.00;60.00,46.00" z_order="0">
    </polyline>
  </image>
</annotations>